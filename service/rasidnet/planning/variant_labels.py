"""Replaces variants' names with labels, for tables and figures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option
from rasidnet.store.records import Variant
from rasidnet.text_formatting import escape_control_characters
from rasidnet.variant_names import match_names

MAX_LABEL_LENGTH = 200


def _clean_label(reference: str, label: str) -> str:
    text = escape_control_characters(str(label)).strip()
    if not 0 < len(text) <= MAX_LABEL_LENGTH:
        raise InputError(
            f"The label of {reference!r} must have 1 to {MAX_LABEL_LENGTH} characters, got {len(text)}."
        )
    return text


def apply_labels(jobs: Sequence[Sequence[Variant]], labels: Mapping[str, str]) -> list[tuple[Variant, ...]]:
    """Return the variants of each of `jobs`, renamed by `labels`, which maps a variant's name to its label.

    Raises:
        InputError: A name matches no variant or several of one job, or two variants get the same name.
    """
    if not isinstance(labels, Mapping):
        raise InputError(f"{format_option('label')} must map variant names to labels, got {labels!r}.")
    renamed_jobs, unused_references = [], dict.fromkeys(labels)
    for variants in jobs:
        names, methods = [variant.name for variant in variants], [variant.method for variant in variants]
        new_names = list(names)
        for reference, label in labels.items():
            indices = match_names(str(reference), names, methods)
            if len(indices) > 1:
                matches = " and ".join(names[index] for index in indices[:2])
                raise InputError(
                    f"{reference!r} matches several variants, such as {matches}. Label each one."
                )
            if indices:
                new_names[indices[0]] = _clean_label(reference, label)
                unused_references.pop(reference, None)
        ((name, count),) = Counter(new_names).most_common(1)
        if count > 1:
            raise InputError(f"{count} variants would be called {name!r}. Give each its own label.")
        renamed_jobs.append(
            tuple(replace(variant, name=name) for variant, name in zip(variants, new_names, strict=True))
        )
    for reference in unused_references:
        known_names = dict.fromkeys(variant.name for variants in jobs for variant in variants)
        raise make_unknown_name_error("variant", str(reference), known_names)
    return renamed_jobs
