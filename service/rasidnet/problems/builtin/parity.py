"""Odd parity: every pattern both trains and tests."""

import numpy as np

from rasidnet.problems.builtin import make_table
from rasidnet.tabular.table import Table


def generate(name: str, noise: float, sample_key: str) -> tuple[Table, Table]:
    bit_count = int(name.removeprefix("parity-"))
    patterns = np.arange(2**bit_count)
    inputs = [(patterns >> bit & 1).astype(np.float64) for bit in range(bit_count)]
    table = make_table(inputs, (np.bitwise_count(patterns) % 2).astype(np.float64))
    return table, table
