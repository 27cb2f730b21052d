"""Problems, and reading them from files and benchmarks."""
