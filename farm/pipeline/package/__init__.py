"""The package stage: from what the builds made to archives."""
