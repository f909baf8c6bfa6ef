"""The files that a run or a command writes, and reading those of older releases."""
