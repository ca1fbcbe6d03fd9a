"""Helpers for plugin authors. Nothing here is needed to run topiclens or to read a result."""

import lazy_loader

# The names are listed in `toolkit.pyi`, and imported on first use for a fast command line.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub("topiclens", __file__)
