"""From defaults, presets and what the user gives to the settings of a run."""
