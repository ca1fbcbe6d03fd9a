"""Explain text classifiers in topics, and show how models differ.

The public API is listed in `__init__.pyi`, and imported on first use for a fast command line.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
