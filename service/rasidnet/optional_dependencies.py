"""Packages that only some features need."""

import importlib
from types import ModuleType

from rasidnet.errors import RasidnetError


class MissingExtraError(RasidnetError, ImportError):
    """An optional package is not installed."""


def import_optional_dependency(module: str, extra: str) -> ModuleType:
    """Import `module`, which comes with `rasidnet[extra]`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs the extra {extra!r} ({error}). Install it: pip install 'rasidnet[{extra}]'"
        ) from None
