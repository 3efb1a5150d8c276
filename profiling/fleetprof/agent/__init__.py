"""What runs on a host: Python 3.6+, the standard library and the protocol's shipped modules.

Imports run one way: link, supervise, samplers, tools, settings, processes, the files beside this.
A host may have to compile all that is imported, so what few runs need is imported where it is used.
"""
