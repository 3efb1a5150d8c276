"""Reading x86-64 ELF files, and their call frame information."""
