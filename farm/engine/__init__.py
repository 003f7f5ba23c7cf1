"""Placing, running, retrying and resuming jobs."""
