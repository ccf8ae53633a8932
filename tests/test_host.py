import math
import os

import pytest

from rasidnet import host


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "150000 100000"}, 1.5),
        ("0::/host/path", {"cpu.max": "200000 100000"}, 2),
        ("3:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "50000", "cpu/a/cpu.cfs_period_us": "100000"}, 0.5),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_read_cgroup_cpu_quota(tmp_path, membership, files, expected):
    contents = {"proc/self/cgroup": membership} | {
        f"sys/fs/cgroup/{name}": text for name, text in files.items()
    }
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert host.read_cgroup_cpu_quota(tmp_path) == expected


def test_cpu_count_follows_quota_unless_overridden(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(host, "read_cgroup_cpu_quota", lambda: 2.5)
    monkeypatch.delenv("PYTHON_CPU_COUNT", raising=False)
    assert host.get_cpu_count() == 3
    monkeypatch.setenv("PYTHON_CPU_COUNT", "16")
    assert host.get_cpu_count() == 16
