"""A package, so that its cluster closes with its last test."""
