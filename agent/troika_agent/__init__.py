"""What the cluster is and does: all contact with a cluster or its files."""
