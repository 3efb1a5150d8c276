"""Starting processes, knowing which are ours, and ending them."""
