"""The fitted state of a model, its encodings, and the lookups that apply it."""
