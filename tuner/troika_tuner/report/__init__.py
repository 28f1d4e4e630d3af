"""The HTML report, and the charts that it and troika plan draw."""
