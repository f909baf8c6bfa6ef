"""Helpers that every floor may use. None of them knows of graphs or models."""
