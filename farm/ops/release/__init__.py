"""What a release is made of, and whether a run may become one."""
