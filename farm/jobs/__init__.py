"""The values that the pipeline, the engine and the nodes exchange."""
