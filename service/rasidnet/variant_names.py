"""Variant names: `METHOD,KEY=VALUE,...`, or a label that replaces it."""

import re
from collections.abc import Sequence

_SETTING_SEPARATOR_PATTERN = re.compile(r",(?=\w+=)")  # a comma in a label is not a separator


def abbreviate_names(names: Sequence[str]) -> dict[str, str]:
    """Map variant names to the parts that not all of them share, if those are unique."""
    parts_by_name = [_SETTING_SEPARATOR_PATTERN.split(name) for name in names]
    shared_parts = set(parts_by_name[0]).intersection(*parts_by_name)
    short_names = [",".join(part for part in parts if part not in shared_parts) for parts in parts_by_name]
    is_unique = all(short_names) and len(set(short_names)) == len(names)
    return dict(zip(names, short_names if is_unique else names, strict=True))


def match_names(reference: str, names: Sequence[str], methods: Sequence[str]) -> list[int]:
    """Return the indices of the variants that `reference` denotes.

    It is matched as a full name, then as an abbreviation, and then as any subset of a name's parts in any
    order, where `methods` supplies the method of a labelled variant.
    """
    for candidates in names, list(abbreviate_names(names).values()):
        if reference in candidates:
            return [index for index, candidate in enumerate(candidates) if candidate == reference]
    parts = set(reference.split(","))
    return [
        index
        for index, (name, method) in enumerate(zip(names, methods, strict=True))
        if parts <= {method, *_SETTING_SEPARATOR_PATTERN.split(name)}
    ]
