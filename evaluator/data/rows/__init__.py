"""What a row of a file holds: a problem, and in a file of outputs also what a model wrote."""
