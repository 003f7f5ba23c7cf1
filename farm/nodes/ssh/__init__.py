"""Reaching a node over SSH, as OpenSSH is set up to."""
