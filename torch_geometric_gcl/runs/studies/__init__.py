"""Studies of many runs: tuning, and comparisons."""
