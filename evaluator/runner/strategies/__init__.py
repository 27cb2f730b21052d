"""The methods. Nothing here is given a reference or a verdict, and a test holds that."""
