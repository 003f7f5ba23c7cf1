"""The places that a release is uploaded to, and the one way it gets there."""
