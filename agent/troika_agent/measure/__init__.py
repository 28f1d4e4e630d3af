"""Measures nodes and inputs."""
