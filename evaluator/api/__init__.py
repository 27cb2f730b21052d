"""All that a user can do. The command line only parses flags, calls these modules and prints."""
