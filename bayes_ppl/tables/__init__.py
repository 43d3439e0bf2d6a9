"""Users' tables: reading, looking up columns, summing over chunks, and printing."""

import lazy_loader

# The command line needs the options for --help, long before it needs pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
