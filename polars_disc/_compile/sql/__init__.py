"""Compile lookups to SQL."""
