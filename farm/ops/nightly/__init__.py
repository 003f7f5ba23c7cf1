"""`farm nightly`: one tick, what starts it, and how it is doing."""
