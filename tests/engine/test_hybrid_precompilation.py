"""The second process that compiles `hybrid`'s kernels."""

import os
import time

import numpy as np
import pytest

from rasidnet.engine.hybrid import candidates, forward_selection, precompilation, pruning, trees
from rasidnet.engine.kernels import cache, compilation
from tests.engine import factories


def test_precompilation_uses_the_signatures_of_a_run():
    x, y = factories.make_regression_data(200, noise=0.1)
    factories.train_method("hybrid", factories.make_problem(x, y), 0, laws=False)
    with np.errstate(all="ignore"):
        precompilation.compile_kernels()
    kernels = (
        candidates._write_candidate_units,
        forward_selection.mark_selected_candidates,
        pruning._compact_network,
        pruning._mark_connections,
        trees.grow_tree,
    )
    assert [len(kernel.signatures) for kernel in kernels] == [1] * len(kernels)


@pytest.fixture
def module_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    cache.get_cache_directory.cache_clear()
    yield tmp_path
    cache.get_cache_directory.cache_clear()


def test_second_process_starts_once_per_cache_directory(module_directory, monkeypatch):
    output = module_directory / "output"
    (module_directory / "write_output.py").write_text(f"open({str(output)!r}, 'w').close()")
    start_precompilation = compilation.start_precompilation.__wrapped__  # as each new process calls it
    start_precompilation("write_output")
    deadline = time.monotonic() + 60
    while not output.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    monkeypatch.setattr(compilation.subprocess, "Popen", lambda *_, **__: pytest.fail("started again"))
    start_precompilation("write_output")
