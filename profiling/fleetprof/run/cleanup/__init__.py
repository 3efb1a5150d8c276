"""Ending runs and bringing them home, with or without their controller."""
