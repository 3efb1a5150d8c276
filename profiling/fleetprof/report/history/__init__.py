"""A folder of runs over time: reading it, and showing it as text, JSON and a plot."""
