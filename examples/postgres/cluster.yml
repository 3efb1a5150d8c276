# The server is running already. Its backends, even those that start later, are measured with it.
hosts: node1
apps:
  db:
    attach: {name: postgres}
