"""Watch your agents live, catch them drifting, steer them back.

The public names are listed in `__init__.pyi`. Each is loaded on first use, so that a command, or a
program that only sends spans, does not pay for the runtime.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
