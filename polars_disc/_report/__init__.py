"""Presentation of a model: tables, text, drift, charts and the HTML report."""
