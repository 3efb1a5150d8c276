"""How often the diagnosis is right about faults that are planted on real test hosts."""
