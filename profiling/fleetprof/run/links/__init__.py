"""The I/O with hosts: a thread and a conversation for each."""
