"""What runs on a host: Python 3.6+, standard library only, nothing from outside this folder."""
