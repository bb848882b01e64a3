"""Edits of a fitted model: selecting, merging, relabeling, refitting and recounting bins."""
