"""The recorder of waits: one process on a host, which reads /proc for all of a run's recordings."""
