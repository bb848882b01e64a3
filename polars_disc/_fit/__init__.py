"""Fit binning methods to columns.

`model.py` describes the steps from a frame to a model. Expressions share the configuration in
`config.py` and the innermost step, `segments.fit_segments`.
"""
