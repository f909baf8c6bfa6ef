"""Fitting a blend: its members, and then the weights that rank their candidates."""
