"""The `disc` namespaces of expressions and frames. `builder.py` describes the query plan."""
