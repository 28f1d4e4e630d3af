"""The compiled event loop. `tables` is what goes in, and `simulate` runs it."""
