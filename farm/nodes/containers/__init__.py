"""A node's Docker engine: its images and our containers."""
