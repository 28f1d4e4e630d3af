"""Chooses what to try next. It does no input or output: each choice follows from the data and a seed."""
