"""Rules that turn facts and a policy into findings."""
