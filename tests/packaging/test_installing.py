"""What users install: the wheel, built from the sdist, run from outside the checkout; and a git URL."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parents[2]
INSTALL = ("-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--ignore-installed")


def build_environment(**overrides):
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | overrides


def run_command(*command, **env):
    process = subprocess.run(
        command, capture_output=True, text=True, env=build_environment(**env), check=False
    )
    assert process.returncode == 0, process.stderr
    return process


@pytest.fixture
def venv_directory(tmp_path):
    """An environment that shares this one's dependencies, but not its editable install."""
    venv_directory = tmp_path / "env"
    venv.create(venv_directory, symlinks=True)
    (next(venv_directory.glob("lib/*/site-packages")) / "shared.pth").write_text(
        sysconfig.get_path("purelib")
    )
    return venv_directory


def test_wheel_trains_and_exports_without_writing_to_its_installation(venv_directory, tmp_path):
    run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    run_command(venv_directory / "bin/python", *INSTALL, *tmp_path.glob("*.whl"))
    package_path = run_command(
        venv_directory / "bin/python", "-c", "import rasidnet; print(rasidnet.__file__)"
    ).stdout
    assert package_path.startswith(str(venv_directory))
    installed = set(venv_directory.rglob("*"))
    for path in installed:
        if path.is_dir() and not path.is_symlink():
            path.chmod(0o555)

    arguments = (
        venv_directory / "bin/rasidnet",
        "run",
        "parity-3",
        "--seeds",
        "4",
        "--processes",
        "2",
        "--json",
    )
    first, second = (run_command(*arguments, NUMBA_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2))
    assert (first.stderr.count("Compiling"), second.stderr.count("Compiling")) == (1, 0)
    assert set(venv_directory.rglob("*")) == installed  # root ignores the permissions, so compare the files
    stats = json.loads(second.stdout)
    assert stats["variants"][0]["successes"] == 4

    run_command(venv_directory / "bin/rasidnet", "export", stats["job"], "-o", "model.json")
    Path("rows.csv").write_text("x1,x2,x3\n0,1,1\n1,1,1\n")
    predicted = run_command(
        venv_directory / "bin/rasidnet", "predict", "model.json", "rows.csv"
    ).stdout.splitlines()[1:]
    assert [round(float(line.split(",")[-1])) for line in predicted] == [0, 1]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy is not a git checkout")
def test_git_url_installs(venv_directory):
    run_command(venv_directory / "bin/python", *INSTALL, "--no-build-isolation", f"git+{ROOT.as_uri()}")
    assert "is now at" in run_command(venv_directory / "bin/rasidnet", "db", "upgrade").stderr
