"""Seeded runs of constructive neural networks, queued across machines.

`Client` has a method for each command, `train` makes one run with no database, and `load` opens an
exported model.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rasidnet.errors import InputError, RasidnetError, Unavailable
from rasidnet.version import RELEASE as __version__

if TYPE_CHECKING:
    from rasidnet.client import Client
    from rasidnet.export.model import load
    from rasidnet.orchestration.in_process import train

__all__ = ["Client", "InputError", "RasidnetError", "Unavailable", "__version__", "load", "train"]

# Imported on first use: the command line's help needs none of them.
_LAZY_EXPORTS = {
    "Client": "client",
    "load": "export.model",
    "train": "orchestration.in_process",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'rasidnet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rasidnet.{_LAZY_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
