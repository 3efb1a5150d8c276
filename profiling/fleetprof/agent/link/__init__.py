"""The relay, which serves one connection from a controller."""
