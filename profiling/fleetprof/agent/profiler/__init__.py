"""The built-in sampler of call stacks: one process on a host, for all of a run's recordings."""
