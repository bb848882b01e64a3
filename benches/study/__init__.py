"""Studies of how much discretized features improve models: `python -m benches.study`."""
