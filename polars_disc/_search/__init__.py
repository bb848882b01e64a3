"""The search algorithms behind the methods, on NumPy arrays."""
