"""What was measured, as all analysis and reports see it."""
