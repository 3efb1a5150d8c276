"""The names of functions: from a binary's symbols, and apart from their namesakes."""
