"""Code that is made at run time: what its runtime calls it, and when."""
