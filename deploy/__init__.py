"""The mini-Hadoop, and what prepares it."""
