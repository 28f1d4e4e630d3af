"""Runs a command on the cluster, and watches and kills what it starts."""
