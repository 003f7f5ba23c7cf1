"""Arch lists, and which GPU runs which code."""
