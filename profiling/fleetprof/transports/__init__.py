"""Reaching hosts: transports, the agent's bootstrap, and clocks."""
