"""The `polars-disc` command."""
