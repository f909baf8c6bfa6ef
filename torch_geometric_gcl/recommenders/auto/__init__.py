"""The recommender that finds the best of the others for a log."""
