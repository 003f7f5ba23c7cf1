"""Real parts for tests: a CUDA toolkit, SSH nodes, a Docker engine and a Slurm cluster."""
