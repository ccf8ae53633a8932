"""Real servers, a clean environment, and the command line."""

import json
import logging
import os
import shutil
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from deploy.servers import ExecutableNotFoundError, Postgres, Redis
from rasidnet import method_registry
from rasidnet_cli.main import main
from tests.processes import CliProcess

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


# Tests that use one of these start servers or worker processes, so `make test-fast` deselects them.
INTEGRATION_FIXTURES = {"own_server", "shared_server", "spawn", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if INTEGRATION_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.integration)


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    """Keep every test away from the developer's own database and broker."""
    monkeypatch.chdir(tmp_path)
    for name in "RASIDNET_DATABASE_URL", "RASIDNET_BROKER_URL":
        monkeypatch.delenv(name, raising=False)


def _manage_servers():
    with ExitStack() as stack:

        def start_server(server_class, get_options=lambda directory: ()):
            # Not under tmp_path, which PostgreSQL's user may be unable to enter.
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rasidnet-")))
            try:
                return stack.enter_context(server_class(directory, get_options(directory)))
            except ExecutableNotFoundError as error:
                (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))

        yield start_server


own_server = pytest.fixture(_manage_servers, name="own_server")  # for a test that injects faults
shared_server = pytest.fixture(_manage_servers, name="shared_server", scope="session")


@pytest.fixture(scope="session")
def postgres(shared_server):
    return shared_server(Postgres, lambda directory: ["-F"])


@pytest.fixture
def redis(own_server):
    return own_server(Redis)


@pytest.fixture
def browser():
    """Headless Chromium, driven by Playwright."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as instance:
        yield instance


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
def db_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "jobs.db")
    return request.getfixturevalue("postgres").new_database()


class CliResult(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture
def cli(capfd):
    """`cli("stats", job)` runs the command in this process and checks that it exits with `status`."""

    def invoke_cli(*arguments, status=0):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        result = CliResult(exit_info.value.code, *capfd.readouterr())
        assert result.status == status, result.err
        assert "Traceback" not in result.err
        return result

    yield invoke_cli
    logging.getLogger("rasidnet").handlers.clear()


@pytest.fixture
def install(monkeypatch):
    """`install(directory)` makes its packages and entry points visible, here and in new processes."""

    def clear_caches():
        for cached in (
            method_registry._discover_plugins,
            method_registry._hash_package_source,
            method_registry.load_method,
        ):
            cached.cache_clear()

    def add_to_path(directory):
        monkeypatch.syspath_prepend(directory)
        monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
        clear_caches()

    yield add_to_path
    clear_caches()


@pytest.fixture
def paced(install):
    """The method `paced` of tests/plugin."""
    install(Path(__file__).parent / "plugin")


@pytest.fixture
def spawn(tmp_path):
    """`spawn("worker", ...)` starts the command as a real process, which does not outlive the test."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(CliProcess(tmp_path, arguments, **options))


@pytest.fixture
def in_process_pool(monkeypatch):
    """Train local jobs in the test's own process, which saves a second for each pool."""
    from rasidnet.orchestration import bulk_verification, job_runner
    from tests.execution.in_process_pool import InProcessPool

    for module in job_runner, bulk_verification:
        monkeypatch.setattr(module, "LocalPool", InProcessPool)
