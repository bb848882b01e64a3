"""The saved JSON format of models and scorecards. Import its modules lazily: they load msgspec."""
