"""A real one-machine Hadoop on loopback, built from Maven artifacts."""
