"""Points scorecards: binned columns, a logistic regression, and integer points for each bin."""
