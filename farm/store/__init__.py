"""Everything that outlives a command: runs, logs and files by hash."""
