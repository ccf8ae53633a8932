import itertools
import math
import threading

from rasidnet.web import cache

FOREVER, NEVER = (math.inf, math.inf), (0.0, 0.0)


def test_value_is_computed_once_per_version():
    results, counter = cache.ResultCache(2), itertools.count()
    values = [
        results.get_future("key", counter.__next__, version=v, age_limits=FOREVER).result() for v in "aabb"
    ]
    assert values == [0, 0, 1, 1]


def test_expired_value_is_served_while_its_replacement_is_computed():
    results, release = cache.ResultCache(2), threading.Event()
    assert results.get_future("key", lambda: "old", age_limits=NEVER).result() == "old"
    for _ in range(2):
        assert results.get_future("key", release.wait, age_limits=FOREVER, timeout=0).result() == "old"
    release.set()
    assert results.get_future("key", lambda: "unused", age_limits=FOREVER).result() is True


def test_least_recently_used_entry_is_evicted(monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRY_COUNT", 2)
    results, counter = cache.ResultCache(1), itertools.count()
    values = [results.get_future(key, counter.__next__, age_limits=FOREVER).result() for key in "abacab"]
    assert values == [0, 1, 0, 2, 0, 3]
