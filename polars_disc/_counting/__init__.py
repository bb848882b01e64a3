"""Reduce frames to `ValueCounts`: by group-by aggregation, by sorting, or by prebinning."""
