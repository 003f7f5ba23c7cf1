"""The typed recipe and inventory."""
