"""The kernels stage: fatbins, compiled in shards or given."""
