"""Decides which spellings in a column of text are one category."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping

from rasidnet.tabular.table import TEXT_NULL_TOKENS, normalise_category

_PLAIN_NUMBER_PATTERN = re.compile(r"-?\d+([.,]\d+)?")
# Words and abbreviations that are as short as a code, but mean the same in any case.
_CASE_INSENSITIVE_KEYS = frozenset({"y", "n", "no", "t", "f", "m", "on", "off", "ok", "up", "all"})
_MIN_LEVEL_FRACTION = 0.05  # of the rows with its letters; a rarer spelling is a typing error


def normalise_spelling(text: str) -> str:
    """Return `text` in NFC with whitespace collapsed, and a number with a point and no trailing zeros."""
    text = " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())
    return normalise_category(text.replace(",", ".")) if _PLAIN_NUMBER_PATTERN.fullmatch(text) else text


def _is_word(key: str, spellings: Mapping[str, int]) -> bool:
    """Whether `spellings` are capitalisations of a word, as Matt and MATT are, but not Aa or AaBb."""
    is_long = len(set(filter(str.isalpha, key))) > 2
    capitalisations = key, key.upper(), key.capitalize(), key.title()
    return key in _CASE_INSENSITIVE_KEYS or (is_long and sum(s in capitalisations for s in spellings) > 1)


def _infer_case_sensitive_keys(row_counts: Mapping[str, int]) -> set[str]:
    """Return the keys of codes whose case distinguishes levels, such as the genotypes AA, Aa and aa."""
    counts_by_key: dict[str, dict[str, int]] = defaultdict(dict)
    for spelling, count in row_counts.items():
        if (key := normalise_category(spelling)) not in TEXT_NULL_TOKENS:
            counts_by_key[key][spelling] = count
    variants = {key: counts for key, counts in counts_by_key.items() if len(counts) > 1}
    if any(_is_word(key, counts) for key, counts in variants.items()):
        return set()  # the column was typed without regard to case
    return {
        key
        for key, counts in variants.items()
        if sorted(counts.values())[-2] > max(1, _MIN_LEVEL_FRACTION * sum(counts.values()))
    }


def _get_natural_sort_key(key: str) -> tuple[float, str, str]:
    """Sort numbers by value, then text alphabetically."""
    return (
        float(key.replace(",", ".")) if _PLAIN_NUMBER_PATTERN.fullmatch(key) else 1e308,
        key.casefold(),
        key,
    )


def group_spellings(row_counts: Counter[str]) -> list[list[str]]:
    """Return the spellings of each category, the most frequent first. Missing values are omitted.

    Args:
        row_counts: The number of rows with each result of `normalise_spelling`.
    """
    case_sensitive_keys = _infer_case_sensitive_keys(row_counts)
    keys = {spelling: normalise_category(spelling, case_sensitive_keys) for spelling in row_counts}
    known_keys = set(keys.values()).difference(TEXT_NULL_TOKENS)
    groups = defaultdict(list)
    for spelling, _ in row_counts.most_common():
        key = keys[spelling]
        if key in known_keys:
            groups[key[:-1] if key.endswith(".") and key[:-1] in known_keys else key].append(spelling)
    return [groups[key] for key in sorted(groups, key=_get_natural_sort_key)]
