"""Data generators of the built-in problems.

They use the engine's elementary functions, so the data is bit-identical on all machines. Each module defines
`generate(name, noise, sample_key)` and has an entry in `problems.catalogue`.
"""

from collections.abc import Callable

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.tabular.table import Column, Table

type Surface = Callable[[FloatArray, FloatArray], FloatArray]


def make_table(inputs: list[FloatArray], target: FloatArray) -> Table:
    """Return a table with the inputs x1, x2, … and the target y."""
    return Table(tuple(Column(f"x{i + 1}", x) for i, x in enumerate(inputs)), (Column("y", target),))


def sample_on_grid(surface: Surface, axis: FloatArray) -> Table:
    """Evaluate `surface` on the square grid `axis` × `axis`."""
    x, y = np.repeat(axis, len(axis)), np.tile(axis, len(axis))
    return make_table([x, y], surface(x, y))
