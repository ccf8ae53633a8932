import numpy as np

from rasidnet.engine.kernels import propagation
from rasidnet.execution import self_test


def test_expected_fingerprint_is_current():
    """After a deliberate change to the forward pass, copy the new value to `EXPECTED_FINGERPRINT`."""
    assert self_test.compute_self_test_fingerprint() == self_test.EXPECTED_FINGERPRINT
    assert self_test.run_self_test() is None


def test_self_test_detects_error_in_last_bit(monkeypatch):
    compute_arv = propagation.compute_arv
    monkeypatch.setattr(propagation, "compute_arv", lambda *args: np.nextafter(compute_arv(*args), 9))
    assert f"expected {self_test.EXPECTED_FINGERPRINT}" in self_test.run_self_test()
