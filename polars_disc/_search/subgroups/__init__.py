"""Subgroup discovery: find conjunctions of conditions under which a target is unusually high.

1. Encode each column as one byte per row, in a `BinnedMatrix`. `bin_numeric_column` does that for
   a numeric array.
2. Define the targets with `build_class_targets` or `build_mean_target`.
3. Call `find_subgroups`. Its conditions refer to codes, which the caller converts to values.

`BeamSearch` proposes the candidate rules, and can be used alone by a caller with its own tests.

A rule's *cover* is the set of rows that meet all of its conditions. Its *excess* is the weighted
sum of the target over its cover, minus what the overall mean predicts for that weight.
"""
