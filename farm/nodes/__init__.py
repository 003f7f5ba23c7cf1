"""Reaching machines and running job directories on them."""
