"""Column semantics: dtype conversion, special codes, targets, weights, groups and folds."""
