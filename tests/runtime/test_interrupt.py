"""Ctrl-C stops a fit at its next poll. bench/interrupt.py measures how soon that is."""

import signal
import threading
from itertools import count

import numpy as np
import pytest

from csmat import MHKS, CsMcMatMHKS, MatMHKS, MatrixClassifier, MatrixClassifierCV, McMatMHKS
from csmat._runtime.threads import Workers

pytestmark = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")

ENDLESS = {"tol": 0, "max_iter": 10**7}
FITS = {
    "MHKS": (MHKS(r=1e-6, rho=1e-4, **ENDLESS), 3000, 2),
    "MatMHKS": (MatMHKS(rho=1e-4, **ENDLESS), 3000, 10),
    "CsMcMatMHKS": (CsMcMatMHKS(rho=1e-4, **ENDLESS), 3000, 10),
    # Outside the kernel this fit polls only once.
    "inside-one-iteration": (McMatMHKS(max_iter=1), 600, 120),
    "Matrix": (MatrixClassifier(alpha=1e-6, **ENDLESS), 6000, 30),
    "Matrix-low-rank": (MatrixClassifier(rank=3, alpha=1e-6, **ENDLESS), 3000, 30),
    "CV": (MatrixClassifierCV(), 600, 10),
}


@pytest.fixture
def ctrl_c_at_second_poll(monkeypatch):
    polls, poll = count(1), Workers.poll

    def press(workers):
        if next(polls) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        poll(workers)

    monkeypatch.setattr(Workers, "poll", press)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(("model", "n", "n_classes"), FITS.values(), ids=FITS)
@pytest.mark.usefixtures("ctrl_c_at_second_poll")
def test_ctrl_c_stops_a_fit_and_its_threads(model, n, n_classes):
    X = np.random.default_rng(0).integers(256, size=(n, 24, 24), dtype=np.uint8)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_jobs=2).fit(X, np.arange(n) % n_classes)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("csmat")]
    assert not hasattr(model, "classes_")
