"""Which of a job's settings come from its built-in problem."""

from typing import Any

from rasidnet.problems.catalogue import BUILTINS
from rasidnet.store.records import Job


def get_problem_defaults(job: Job) -> dict[str, Any]:
    """Return, by METHOD.KEY, the job's value of each setting that its problem defines and the caller did not.

    The values are those stored in the job, so they repeat a job that was planned with other defaults.
    """
    if job.dataset is not None or job.problem not in BUILTINS:
        return {}
    problem_keys = dict.fromkeys(key.rpartition(".")[2] for key in BUILTINS[job.problem].settings)
    caller_keys = {key.strip().lower() for key in job.spec.get("settings", {})}
    defaults = {}
    for method in dict.fromkeys(variant.method for variant in job.variants):
        for key in problem_keys:
            values = {variant.settings[key] for variant in job.variants if variant.method == method}
            is_in_variant_option = any(f"{key}=" in name for name in job.spec.get("variant", ()))
            if len(values) == 1 and not is_in_variant_option and not caller_keys & {key, f"{method}.{key}"}:
                defaults[f"{method}.{key}"] = values.pop()
    return defaults
