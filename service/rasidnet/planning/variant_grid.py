"""Expanding methods and lists of settings into a grid of variants."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from rasidnet import method_registry
from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option
from rasidnet.planning.job_spec import translate_validation_error
from rasidnet.store.records import Variant

MAX_VARIANTS = 1000
Grid = Mapping[str, Sequence[Any]]


def _group_settings_by_method(methods: Sequence[str], settings: Grid) -> dict[str, dict[str, Sequence[Any]]]:
    """Return the settings that apply to each method. METHOD.KEY overrides a bare KEY."""
    keys = {name: list(method_registry.load_method(name).settings.model_fields) for name in methods}
    grids: dict[str, dict[str, Sequence[Any]]] = {name: {} for name in methods}
    for qualified_key in sorted(settings, key=lambda qualified_key: "." in qualified_key):
        method, _, key = qualified_key.strip().lower().rpartition(".")
        key = key.replace("-", "_")
        if method and method not in methods:
            raise InputError(
                f"The setting {qualified_key} is for a method that the job does not have. "
                f"Add {format_option('method', method)}."
            )
        scope = [method] if method else methods
        matching_methods = [name for name in scope if key in keys[name]]
        if not matching_methods:
            known_keys = dict.fromkeys(key for name in scope for key in keys[name])
            raise make_unknown_name_error(f"setting of {' or '.join(scope)}:", key, known_keys)
        for name in matching_methods:
            grids[name][key] = settings[qualified_key]
    return grids


def _format_setting_value(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return re.sub(r"[^\w.:+-]", "_", text.removesuffix(".0") if isinstance(value, float) else text)


def format_variant_name(method: str, overrides: Mapping[str, Any]) -> str:
    """Return METHOD,KEY=VALUE,…, which needs no quoting in a shell."""
    return ",".join([method, *(f"{key}={_format_setting_value(value)}" for key, value in overrides.items())])


def parse_variant_name(name: str) -> tuple[str, Grid]:
    """Return the method and the settings in METHOD,KEY=VALUE,…, each as a list of one value."""
    method, *assignments = (part.strip() for part in name.split(","))
    pairs = [assignment.partition("=") for assignment in assignments]
    if "=" in method or not all(value for _, _, value in pairs):
        raise InputError(f"{format_option('variant', name)} must have the form METHOD,KEY=VALUE,KEY=VALUE.")
    return method.lower(), {key: [value.strip()] for key, _, value in pairs}


def _parse_scientific_notation(value: Any) -> Any:
    """Pydantic reads '1e6' as a float but not as an integer, although budgets are often written that way."""
    return (
        float(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d\d?", value) else value
    )


def parse_setting(method: str, key: str, value: Any) -> Any:
    """Return `value` in the type of the setting `key`, checking its bounds but no rule across settings."""
    field = method_registry.load_method(method).settings.model_fields[key]
    annotation: Any = Annotated[field.annotation, field]
    adapter = TypeAdapter(annotation)
    try:
        return adapter.dump_python(adapter.validate_python(_parse_scientific_notation(value)), mode="json")
    except ValidationError as error:
        raise translate_validation_error(error, str, f"{method}.{key} cannot be {value!r}") from None


def _build_variant(method: str, defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Variant:
    values = {key: _parse_scientific_notation(value) for key, value in {**defaults, **overrides}.items()}
    settings_model = method_registry.load_method(method).settings
    try:
        settings = settings_model.model_validate(values).model_dump(mode="json")
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["type"] == "string_pattern_mismatch":
            key = str(first_error["loc"][0])
            expected = settings_model.model_fields[key].description
            raise InputError(f"{method}.{key} cannot be {first_error['input']!r}. Give {expected}.") from None
        raise translate_validation_error(
            error, lambda key: f"{method}.{key}", f"The settings of {method} do not agree"
        ) from None
    name = format_variant_name(method, {key: settings[key] for key in overrides})
    return Variant(name=name, method=method, settings=settings)


def select_method_defaults(method: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `defaults`, keyed by KEY or METHOD.KEY, that apply to `method`."""
    qualified = {
        key.removeprefix(f"{method}."): value
        for key, value in defaults.items()
        if key.startswith(f"{method}.")
    }
    return {key: value for key, value in defaults.items() if "." not in key} | qualified


def make_variants(
    methods: Sequence[str],
    settings: Grid,
    defaults: Mapping[str, Any],
    named_variants: Sequence[tuple[str, Grid]] = (),
) -> tuple[Variant, ...]:
    """Return every combination of `settings`, for each of `named_variants` and each other method.

    `defaults`, by KEY or METHOD.KEY, are the problem's, and are left out of the variants' names. So is a
    METHOD.KEY in `settings` that only repeats one, as in a spec.
    """
    repeated_defaults = {
        f"{method}.{key}": [value]
        for method in methods
        for key, value in select_method_defaults(method, defaults).items()
    }
    settings = {
        key: values
        for key, values in settings.items()
        if list(values) != repeated_defaults.get(key) or key.partition(".")[2] in settings
    }
    grids: list[tuple[str, Grid]] = []
    for method, shared_grid in _group_settings_by_method(methods, settings).items():
        own_settings = [overrides for name, overrides in named_variants if name == method] or [{}]
        grids += [
            (method, shared_grid | _group_settings_by_method([method], own)[method]) for own in own_settings
        ]
    count = sum(math.prod(map(len, grid.values())) for _, grid in grids)
    if count > MAX_VARIANTS:
        raise InputError(
            f"The settings make {count:,} variants; the limit is {MAX_VARIANTS:,}. Split the job."
        )
    variants: dict[str, Variant] = {}
    for method, grid in grids:
        method_defaults = select_method_defaults(method, defaults)
        for values in itertools.product(*grid.values()):
            variant = _build_variant(method, method_defaults, dict(zip(grid, values, strict=True)))
            if variants.setdefault(variant.name, variant) != variant:
                raise InputError(f"Two variants would be called {variant.name}. Put them in separate jobs.")
    return tuple(variants.values())
