"""Speed, memory and accuracy. Run as `python -m benchmark.NAME` from the root."""
