"""Walking and folding sampled stacks. Hosts and `import` both fold with this."""
