"""The smoke stage: launching the packed archive on clean hosts."""
