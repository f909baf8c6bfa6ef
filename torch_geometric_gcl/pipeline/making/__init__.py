"""Making a run: from a log and settings to a trained model in a folder."""
