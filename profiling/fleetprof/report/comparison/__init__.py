"""Comparisons and their gate as text: for the terminal, for a pull request, and as JUnit XML."""
