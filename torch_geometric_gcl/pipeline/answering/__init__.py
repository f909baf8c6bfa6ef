"""Answering from a run: lists, scores, exports and reports."""
