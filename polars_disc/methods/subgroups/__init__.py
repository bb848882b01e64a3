"""`Subgroups`. Pickles name its module, `polars_disc.methods.subgroups.method`."""
