"""What `farm init` makes of a project: one module for each build tool."""
