"""The back ends of a lookup: Polars expressions, NumPy and SQL."""
