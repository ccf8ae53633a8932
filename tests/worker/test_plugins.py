"""The example plugin, built and installed as its author would."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from rasidnet import RasidnetError
from tests.processes import TIMEOUT_SECONDS, wait_until

pytestmark = pytest.mark.integration

EXAMPLE = Path(__file__).parents[2] / "examples/rprop_plugin"


@pytest.fixture
def site(tmp_path, install):
    (wheel,) = WheelBuilder(str(EXAMPLE)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    install(tmp_path / "site")
    return tmp_path / "site"


def test_plugin_is_listed_and_runs_with_builtin_method(site, cli):
    assert "(from rprop_plugin)" in cli("methods").out
    options = ("--method", "rprop", "--method", "rasid", "--set", "units=8", "--goal", 0.05, "--seeds", 3)
    stats = cli("run", "hwang-simple", *options, "--json").json()
    assert [(v["name"], v["successes"]) for v in stats["variants"]] == [("rprop,units=8", 3), ("rasid", 3)]
    cli("verify", stats["job"], "--variant", "rprop", "--seed", 1)


def test_only_worker_with_matching_plugin_hash_claims_job(site, cluster, install, tmp_path, monkeypatch):
    job = cluster.client.submit("parity-2", method="rprop", seeds=3)
    edited = shutil.copytree(site, tmp_path / "edited")
    with (edited / "rprop_plugin.py").open("a") as source:
        source.write("EDITED = True\n")
    other = cluster.start_worker(before=f"import sys\nsys.path.insert(0, {str(edited)!r})")
    wait_until(cluster.client.workers)
    assert "the package rprop_plugin with code" in cluster.client.status(job).advice

    cluster.start_worker()
    assert cluster.client.wait(job, timeout=TIMEOUT_SECONDS).state == "done"
    assert job not in other.log

    monkeypatch.delitem(sys.modules, "rprop_plugin")
    install(edited)
    assert cluster.client.show(job, 0).run.parameters
    with pytest.raises(RasidnetError, match="other code"):
        cluster.client.verify(job, 0)
