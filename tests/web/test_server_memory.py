import platform
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, threading
from rasidnet.web.server import limit_malloc_arenas

{statement}
barrier = threading.Barrier(6)
threads = [threading.Thread(target=lambda: (bytearray(5000), barrier.wait())) for _ in range(6)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
ctypes.CDLL(None).malloc_stats()
"""


def count_arenas(statement):
    command = [sys.executable, "-c", PROGRAM.format(statement=statement)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr.count("Arena ")


@pytest.mark.integration
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="arenas belong to glibc's allocator")
def test_new_threads_create_no_malloc_arena():
    assert count_arenas("limit_malloc_arenas()") <= count_arenas("") - 6
