"""Folding sampled stacks. Hosts and `import` both use this."""
