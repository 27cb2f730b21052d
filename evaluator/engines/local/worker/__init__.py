"""The child process that holds a backend."""
