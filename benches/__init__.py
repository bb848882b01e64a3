"""Benchmarks. Run each one as a module from the root of the repository."""
