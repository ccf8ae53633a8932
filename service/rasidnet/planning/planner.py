"""Validating a request into a job that is known to be trainable, before anything is stored."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from rasidnet import method_registry
from rasidnet.engine import ENGINE_VERSION
from rasidnet.engine.elementary import variance
from rasidnet.engine.method import MAX_PARAMETERS
from rasidnet.errors import InputError
from rasidnet.execution.seed_rule import compute_sufficient_seed_count
from rasidnet.goal import Goal
from rasidnet.host import get_username
from rasidnet.option_names import format_option
from rasidnet.planning.data_source import (
    COLUMN_OPTIONS,
    DataSource,
    load_formula_source,
    load_source,
    normalise_source_path,
)
from rasidnet.planning.job_spec import FORMULA_OPTIONS, MAX_RUNS, JobSpec, check_seeds, parse_job_spec
from rasidnet.planning.spec_file import merge_spec_file
from rasidnet.planning.stored_spec import STORED_DATASET_PREFIX
from rasidnet.planning.variant_grid import make_variants, parse_variant_name
from rasidnet.planning.variant_labels import apply_labels
from rasidnet.problems.job_data import EvaluationProtocol, JobData
from rasidnet.store.records import Job, Variant
from rasidnet.tabular.encoding import Encoding
from rasidnet.tabular.encoding_fit import check_targets_vary, fit_encoding
from rasidnet.tabular.splits import SPLIT_VERSION, Split
from rasidnet.version import RELEASE

VALIDATION_FRACTION = 0.15
DEFAULT_TABLE_METHOD = "hybrid"
JOB_ID_ALPHABET = "abcdefghjkmnpqrstuvwxyz"  # none that looks like a digit

type StoredSourceLoader = Callable[[str], DataSource]  # from a job's ID to its tables


@dataclass(frozen=True, kw_only=True)
class JobPlan:
    job: Job
    spec: JobSpec
    source: DataSource
    data: JobData
    split: Split  # the first seed's
    encoding: Encoding  # of `split`


def generate_id(seed: str | None = None) -> str:
    """Return a random ID, or one that depends only on `seed`.

    It starts with a letter, so that no shell or spreadsheet parses it as an option or a number.
    """
    rng = random.SystemRandom() if seed is None else random.Random(seed)
    return rng.choice(JOB_ID_ALPHABET) + "".join(rng.choices(JOB_ID_ALPHABET + "23456789", k=7))


def _select_goal(spec: JobSpec, source: DataSource) -> Goal | None:
    """By precedence: `goal` (possibly "none"), then `goal_rmse`, then a noise-free problem's own."""
    if spec.is_set("goal"):
        return None if spec.goal is None else Goal("arv", spec.goal)
    if spec.goal_rmse is not None:
        return Goal("rmse", spec.goal_rmse)
    if source.builtin is None or spec.noise:
        return None
    mse, arv = source.builtin.goal_mse, source.builtin.goal_arv
    return Goal("mse", mse) if mse else Goal("arv", arv) if arv else None


def _compute_goal_arv(goal: Goal | None, first_split: Split, resplit: bool) -> float | None:
    if goal is None:
        return None
    target_variance = variance(first_split.train.targets[0].values)
    goal_arv = goal.convert_to_arv(target_variance)
    if goal.metric == "rmse" and (len(first_split.train.targets) > 1 or resplit):
        raise InputError(
            f"{format_option('goal_rmse')} needs one target and one split. "
            f"Give the goal as an ARV, with {format_option('goal')}."
        )
    if goal.metric == "rmse" and not 0 < goal_arv < 1:
        raise InputError(
            f"{format_option('goal_rmse', goal.value)} must be a fraction of the target's standard "
            f"deviation, {target_variance**0.5:.4g}, which predicting the mean already reaches."
        )
    return goal_arv


def _build_protocol(spec: JobSpec, source: DataSource) -> EvaluationProtocol:
    if spec.noise and not (spec.formula or (source.builtin and source.builtin.supports_noise)):
        spec.reject_options(["noise"], "only the Hwang functions and formulas take noise")
    if source.test is not None:
        spec.reject_options(["test_fraction"], "the test rows have a table of their own")
    if source.table and source.table.lags and (spec.resplit or spec.split_seed):
        spec.reject_options(["resplit", "split_seed"], "a time series is split by time")
    if source.table and source.table.classes:
        spec.reject_options(["goal_rmse"], "the target holds classes")
    if source.builtin or source.test is not None:
        spec.reject_options(["folds"], "the test rows have a table of their own")
    if spec.folds:
        spec.reject_options(["test_fraction"], "each fold is the test set in turn")
        spec.reject_options(["resplit"] * spec.resplit, "the folds are the same for all seeds")
    test_fraction = 1 / spec.folds if spec.folds else spec.test_fraction
    default_validation_fraction = 0.0 if _select_goal(spec, source) else VALIDATION_FRACTION
    return EvaluationProtocol(
        test_fraction=0.0 if source.builtin or source.test is not None else test_fraction,
        validation_fraction=default_validation_fraction
        if spec.validation_fraction is None
        else spec.validation_fraction,
        split_seed=spec.split_seed,
        resplit=spec.resplit or bool(spec.folds or (source.builtin and source.builtin.is_resampled)),
        folds=spec.folds,
        split_version=SPLIT_VERSION,
        durations_in_seconds=source.durations_in_seconds,
        noise=spec.noise,
        max_parameters=spec.max_parameters,
    )


def _check_size(variant: Variant, encoding: Encoding, limit: int | None) -> None:
    method = method_registry.load_method(variant.method)
    shape = len(encoding.get_feature_names()), len(encoding.targets)
    try:
        min_parameters = method.least_parameters(method.settings.model_validate(variant.settings), *shape)
    except ValueError as error:
        raise InputError(f"{variant.name}: {error}.") from None
    if min_parameters > (limit or MAX_PARAMETERS):
        remedy = (
            f"Raise {format_option('max_parameters')}"
            if min_parameters <= MAX_PARAMETERS
            else "Use fewer inputs or units"
        )
        raise InputError(
            f"{variant.name} needs at least {min_parameters:,} parameters here, but the limit is "
            f"{limit or MAX_PARAMETERS:,}. {remedy}."
        )


def _build_variants(spec: JobSpec, source: DataSource) -> tuple[Variant, ...]:
    named_variants = [parse_variant_name(name) for name in spec.variant]
    methods = [*(name.strip().lower() for name in spec.method), *(method for method, _ in named_variants)]
    methods = methods or [source.builtin.default_method if source.builtin else DEFAULT_TABLE_METHOD]
    defaults = source.builtin.settings if source.builtin else {}
    if source.table and source.table.classes:
        outputs = {f"{name}.output": method_registry.load_method(name).output_for_classes for name in methods}
        defaults = {key: output for key, output in outputs.items() if output}
    variants = make_variants(list(dict.fromkeys(methods)), spec.settings, defaults, named_variants)
    check_seeds(spec.first_seed, spec.seeds, len(variants))
    return apply_labels([variants], spec.label)[0]


def parse_job_request(
    problem: Any,
    options: Mapping[str, Any],
    load_stored_source: StoredSourceLoader | None,
    is_target_optional: bool = False,
) -> tuple[JobSpec, DataSource]:
    """Validate `options`, which override those in the file `options["spec"]`, and load the data."""
    merged = merge_spec_file(problem, options)
    problem, test = merged.get("problem"), merged.get("test")
    spec = parse_job_spec(
        merged | {"problem": normalise_source_path(problem), "test": normalise_source_path(test)}
    )
    if spec.formula is not None:
        if problem is not None or test is not None:
            raise InputError(
                f"{format_option('formula')} replaces the problem and its test rows. Give only one."
            )
        return spec, load_formula_source(spec, spec.formula)
    spec.reject_options(FORMULA_OPTIONS, f"it belongs to {format_option('formula')}")
    if problem is None:
        raise InputError("Name a problem: a table's path, or one of those that `rasidnet problems` lists.")
    if load_stored_source and isinstance(problem, str) and problem.startswith(STORED_DATASET_PREFIX):
        spec.reject_options(COLUMN_OPTIONS, "the stored table's columns are already chosen")
        return spec.model_copy(update={"problem": None}), load_stored_source(
            problem.removeprefix(STORED_DATASET_PREFIX)
        )
    source = load_source(spec, problem, test, is_target_optional)
    # The estimators pass a Table, and accept a constant target.
    if source.table and source.table is not problem:
        check_targets_vary(source.table)
    return spec, source


def build_job_data(spec: JobSpec, source: DataSource) -> JobData:
    """Combine the tables of `source` with the split that `spec` defines."""
    protocol = _build_protocol(spec, source)
    return JobData(problem=source.label, protocol=protocol, table=source.table, test=source.test)


def _resolve_max_seeds(spec: JobSpec, source: DataSource) -> JobSpec:
    """With `until_width`, `seeds` defaults to a count that reaches that width at any success rate."""
    if spec.until_width is None:
        return spec
    if _select_goal(spec, source) is None and not (source.builtin and source.builtin.test_goal_mse):
        raise InputError(
            f"{format_option('until_width')} is about the success rate, so it needs {format_option('goal')}."
        )
    if spec.is_set("seeds"):
        return spec
    if (seed_count := compute_sufficient_seed_count(spec.until_width, MAX_RUNS + 1)) > MAX_RUNS:
        raise InputError(
            f"{format_option('until_width', spec.until_width)} can need over {MAX_RUNS:,} seeds. Give a "
            f"larger width (0.05 is 5 points), or a maximum with {format_option('seeds')}."
        )
    return spec.model_copy(update={"seeds": seed_count})


def _build_stored_spec(
    spec: JobSpec, source: DataSource, variants: Sequence[Variant], job_id: str
) -> dict[str, Any]:
    """Return the options that repeat the job. Data that has no path is named by the job that stores it."""
    options = spec.to_dict() | {"method": list(dict.fromkeys(variant.method for variant in variants))}
    if spec.formula or (spec.problem is not None and (source.test is None or spec.test or spec.test_sheet)):
        return options
    remaining = {field: value for field, value in options.items() if field not in COLUMN_OPTIONS}
    return remaining | {"problem": STORED_DATASET_PREFIX + job_id}


def plan_job(
    problem: Any, options: Mapping[str, Any], load_stored_source: StoredSourceLoader | None = None
) -> JobPlan:
    """Return the plan of a new job. Raises InputError if the options or the data are invalid."""
    spec, source = parse_job_request(problem, options, load_stored_source)
    spec = _resolve_max_seeds(spec, source)
    if spec.folds:  # every fold gets the same number of seeds
        spec = spec.model_copy(update={"seeds": spec.seeds + -spec.seeds % spec.folds})
    variants = _build_variants(spec, source)
    data = build_job_data(spec, source)
    first_split = data.get_split(spec.first_seed)
    encoding = fit_encoding(first_split.train, "linear")
    for variant in variants:
        _check_size(variant, encoding, spec.max_parameters)

    job_id = generate_id()
    job = Job(
        id=job_id,
        name=spec.name or None,
        owner=get_username(),
        problem=source.label,
        goal=_compute_goal_arv(_select_goal(spec, source), first_split, data.protocol.resplit),
        first_seed=spec.first_seed,
        seeds=spec.seeds,
        spec=_build_stored_spec(spec, source, variants, job_id),
        protocol=asdict(data.protocol),
        dataset=source.table.hash if source.table else None,
        test_dataset=source.test.hash if source.test else None,
        engine_version=ENGINE_VERSION,
        release=RELEASE,
        plugins=method_registry.compute_plugin_hashes(variant.method for variant in variants),
        queue=None,
        variants=variants,
    )
    return JobPlan(job=job, spec=spec, source=source, data=data, split=first_split, encoding=encoding)


def replan_job(plan: JobPlan, variant_names: Sequence[str], seeds: range, job_id: str) -> JobPlan:
    """Return the plan of a new job on the data of `plan`, with other variants and seeds."""
    changes = {"variant": tuple(variant_names), "label": {}, "first_seed": seeds.start, "seeds": len(seeds)}
    spec = plan.spec.model_copy(update=changes)
    variants = _build_variants(spec, plan.source)
    for variant in variants:
        _check_size(variant, plan.encoding, spec.max_parameters)
    stored_spec = _build_stored_spec(spec, plan.source, variants, job_id)
    job = replace(
        plan.job, id=job_id, first_seed=seeds.start, seeds=len(seeds), spec=stored_spec, variants=variants
    )
    return replace(plan, job=job, spec=spec)
