"""Exact and sampled posteriors of one PyMC model, and a verdict on whether they agree."""

import lazy_loader

# PyMC and pgmpy take seconds to import, so each name in __init__.pyi loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
