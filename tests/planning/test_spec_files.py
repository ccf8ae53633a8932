from pathlib import Path

import pytest

from rasidnet.errors import InputError
from rasidnet.planning.planner import plan_job


def plan_from_file(text, **options):
    Path("job.toml").write_text(text)
    return plan_job("parity-3", {"spec": "job.toml", **options})


@pytest.mark.parametrize("file_key", ["iterations", "mlp.iterations", '"MLP.Iterations"'])
@pytest.mark.parametrize("key", ["iterations", "mlp.iterations"])
def test_callers_setting_overrides_the_spec_file(file_key, key):
    plan = plan_from_file(f'method = "mlp"\n[settings]\n{file_key} = 5\n', settings={key: 7})
    assert [variant.settings["iterations"] for variant in plan.job.variants] == [7]


@pytest.mark.parametrize(
    "text",
    [
        "seeds = " + "[" * 50_000 + "]" * 50_000,
        "seeds = " + "[" * 100 + "]" * 100,
        "settings = " + "{a = " * 50_000 + "1" + "}" * 50_000,
        "a." * 200_000 + "a = 1",
        "[" + '"a" . ' * 100_000 + "a]",
    ],
    ids=["arrays", "100 arrays", "inline tables", "dotted key", "table header"],
)
def test_deeply_nested_spec_file_is_rejected(text):
    with pytest.raises(InputError, match="nested more than 20 levels"):
        plan_from_file(text)
