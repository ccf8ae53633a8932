"""Named sets of built-in problems."""

from rasidnet.errors import make_unknown_name_error
from rasidnet.problems.catalogue import BUILTINS, TABLE_1_MSE

SUITES = {
    "paper": [*(f"parity-{bits}" for bits in TABLE_1_MSE), "gabor"],
    **{
        suite: [name for name in BUILTINS if name.startswith(f"{suite}-")]
        for suite in ("hwang", "arithmetic")
    },
}


def list_suite_problems(suite: str) -> list[str]:
    """Return the names of the problems in `suite`. Raises InputError if there is no such suite."""
    if (key := str(suite).strip().casefold()) not in SUITES:
        raise make_unknown_name_error("suite", str(suite), SUITES)
    return SUITES[key]
