"""Each rule is a function from a release and a policy to its findings."""
