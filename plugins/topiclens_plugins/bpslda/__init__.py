"""BP-sLDA (Chen et al.): supervised LDA trained by back-propagation, and its evidence analysis.

The exports are listed in `__init__.pyi`. Each is imported on first use, so that
`topiclens bpslda --help` does not import torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
