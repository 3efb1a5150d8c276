"""What the user asked for: the cluster file, inventories and host lists."""
