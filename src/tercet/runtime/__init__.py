"""What every kernel stands on: compiling and caching, vectors, threads."""
