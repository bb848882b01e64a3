"""Discover, read and write data files."""
