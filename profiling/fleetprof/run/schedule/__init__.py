"""What to do next in a run: events in, commands out. Nothing here waits, or does I/O."""
