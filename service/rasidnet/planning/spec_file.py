"""Reads job options from a TOML file, and merges them with the caller's."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rasidnet.errors import InputError
from rasidnet.planning.job_spec import FORMULA_OPTIONS, parse_job_spec

MAX_SPEC_FILE_BYTES = 1 << 20
MAX_SPEC_FILE_DEPTH = 20
_LONG_DOTTED_KEY_PATTERN = r"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){50}"""
# Giving any option of the first set discards a spec file's options of the second.
_ALTERNATIVE_OPTIONS = (
    ({"goal", "goal_rmse"}, {"goal", "goal_rmse"}),
    ({"problem", "suite"}, {"problem", "suite", *FORMULA_OPTIONS}),
    ({"formula"}, {"problem", "suite"}),
)


def _parse_toml(text: str) -> dict[str, Any]:
    """Parse `text`. Raises RecursionError for deep nesting, before that can take long."""
    if re.search(_LONG_DOTTED_KEY_PATTERN, text):
        raise RecursionError
    options = tomllib.loads(text)
    values: list[Any] = [options]
    for _ in range(MAX_SPEC_FILE_DEPTH):
        containers = [value.values() if isinstance(value, dict) else value for value in values]
        values = [item for container in containers for item in container if isinstance(item, dict | list)]
    if values:
        raise RecursionError
    return options


def _read_spec_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the options in a TOML file. Paths of tables are resolved relative to that file."""
    file = Path(path)
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_SPEC_FILE_BYTES + 1)
        if len(content) > MAX_SPEC_FILE_BYTES:
            raise ValueError(f"a spec file may have {MAX_SPEC_FILE_BYTES:,} bytes")
        options = _parse_toml(content.decode("utf-8-sig"))
    except RecursionError:
        raise InputError(
            f"{file} is nested more than {MAX_SPEC_FILE_DEPTH} levels deep. "
            "`rasidnet spec JOB` prints an example."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot open {file}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(
            f"{file} is not UTF-8 TOML: {error}. `rasidnet spec JOB` prints an example."
        ) from None

    def resolve_path(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(resolve_path, value))
        is_file = isinstance(value, str) and os.path.isfile(file.parent / value)  # noqa: PTH113
        return str(file.parent / value) if is_file else value

    return options | {
        field: resolve_path(options[field]) for field in ("problem", "test") if field in options
    }


def _normalise_setting_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def merge_spec_file(problem: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `problem` and the `options` that are not None, over those in the file `options["spec"]`."""
    merged = {field: value for field, value in {**options, "problem": problem}.items() if value is not None}
    file_options = _read_spec_file(merged.pop("spec")) if "spec" in merged else {}
    for selectors, overridden in _ALTERNATIVE_OPTIONS:
        if merged.keys() & selectors:
            file_options = {field: value for field, value in file_options.items() if field not in overridden}
    if "settings" in file_options and "settings" in merged:
        file_settings, settings = (
            parse_job_spec({"settings": source["settings"]}).settings for source in (file_options, merged)
        )
        # METHOD.KEY outranks KEY, so a KEY from the caller must remove the file's qualified forms.
        keys = set(map(_normalise_setting_key, settings))
        merged["settings"] = {
            key: values
            for key, values in file_settings.items()
            if _normalise_setting_key(key.rpartition(".")[2]) not in keys
        } | settings
    return file_options | merged
