"""Reads what jobs left behind: .jhist files, Spark event logs and history servers."""
