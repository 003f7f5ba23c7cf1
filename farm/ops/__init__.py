"""Nightly runs, notices, publishing and retention."""
