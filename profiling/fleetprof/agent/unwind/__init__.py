"""Reading x86-64 ELF files, and walking a stack by their call frame information."""
