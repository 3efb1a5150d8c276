"""What controller and agent say to each other. docs/protocol.md describes it.

The modules in SHIPPED go to the hosts, and keep to Python 3.6 and the standard library. The rest
are declarations, which the agent imports for mypy only.
"""

# Raise it with any change to a message. A supervisor outlives its controller, and so an upgrade.
VERSION = 2
SHIPPED = ("__init__", "layout", "transfer", "wire")
