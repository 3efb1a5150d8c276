"""What a blocked thread waits on, and the circumstances that tell causes apart."""
