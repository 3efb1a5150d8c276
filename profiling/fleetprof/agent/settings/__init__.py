"""Settings of the host that a run changes, and puts back."""
