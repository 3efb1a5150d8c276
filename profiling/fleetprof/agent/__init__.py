"""What runs on a host: Python 3.6+, the standard library and the protocol's shipped modules.

Annotations may be in today's Python: the loader keeps an older one from evaluating them.
A host may have to compile all that is imported, so what few runs need is imported where it is used.
"""
