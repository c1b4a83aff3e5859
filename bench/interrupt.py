"""How soon Ctrl-C stops long fits: python bench/interrupt.py"""

import signal
import threading
import time

import numpy as np

from csmat import MHKS, CsMcMatMHKS, MatMHKS, MatrixClassifier, MatrixClassifierCV, McMatMHKS

ENDLESS = {"tol": 0, "max_iter": 10**7}
HEAD_START = 0.5
FITS = {
    "MHKS": (MHKS(r=1e-6, rho=1e-4, **ENDLESS), 3000, 2),
    "MatMHKS": (MatMHKS(rho=1e-4, **ENDLESS), 3000, 10),
    "McMatMHKS": (McMatMHKS(rho=1e-4, **ENDLESS), 60, 3),
    "McMatMHKS-large-system": (McMatMHKS(), 600, 240),
    "CsMcMatMHKS": (CsMcMatMHKS(rho=1e-4, **ENDLESS), 20_000, 10),
    "Matrix-dual": (MatrixClassifier(alpha=1e-6, **ENDLESS), 2000, 60),
    "Matrix-streaming": (MatrixClassifier(alpha=1e-6, **ENDLESS), 60_000, 60),
    "Matrix-low-rank": (MatrixClassifier(rank=3, alpha=1e-6, **ENDLESS), 3000, 30),
    "CV-small": (MatrixClassifierCV(cv=20), 1500, 30),
    "CV-large": (MatrixClassifierCV(), 60_000, 10),
}


def seconds_to_stop(model, X, y):
    """A busy machine inflates wall time and threads inflate CPU time, so the lesser one counts."""
    due, sent, over = time.process_time() + HEAD_START, [], threading.Event()

    def press():
        while time.process_time() < due:
            if over.wait(0.005):
                return
        # A kernel that holds the GIL delays this thread, which counts against the fit.
        sent.append(time.perf_counter() - (time.process_time() - due))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=press).start()
    try:
        model.fit(X, y)
    except KeyboardInterrupt:
        return min(time.process_time() - due, time.perf_counter() - sent[0])
    finally:
        over.set()
    return None


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rng = np.random.default_rng(0)
    X = rng.integers(256, size=(60_000, 24, 24), dtype=np.uint8)
    for name, (model, n, n_classes) in FITS.items():
        seconds = seconds_to_stop(model.set_params(n_jobs=2), X[:n], np.arange(n) % n_classes)
        print(f"{name:24}", "ended before the signal" if seconds is None else f"{seconds:.3f} s")
