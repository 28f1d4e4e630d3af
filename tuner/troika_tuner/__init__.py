"""What to do next: the search, the tuning loop and the troika command."""
