"""Tunes jobs by night, and watches their own runs by day."""
