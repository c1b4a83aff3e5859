"""The default model on Fashion-MNIST beside SVC: python bench/nonlinear.py [csmat SVC]"""

import resource
import sys
from time import perf_counter

import numpy as np
import sets
from timing import duration, in_process, print_table


def fashion(name: str) -> list[str]:
    """Fit time, the whole process's peak memory, accuracy and prediction time."""
    from sklearn.svm import SVC

    from csmat import MatrixClassifierCV

    (X, y), (X_test, y_test) = sets.fashion("train"), sets.fashion("t10k")
    X, X_test, model = X / np.float32(255), X_test / np.float32(255), MatrixClassifierCV()
    if name == "SVC":
        model, X, X_test = SVC(C=10), X.reshape(len(X), -1), X_test.reshape(len(X_test), -1)
    start = perf_counter()
    model.fit(X, y)
    fitted, peak = perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    accuracy = model.score(X_test, y_test)
    times = duration(fitted - start), duration(perf_counter() - fitted)
    return [str(model), times[0], f"{peak:.2f} GiB", f"{accuracy:.2%}", times[1]]


if __name__ == "__main__":
    print_table(
        "Fashion-MNIST",
        ["Model", "Fit", "Peak memory", "Accuracy", "Predict 10,000"],
        (in_process(fashion, name) for name in sys.argv[1:] or ("csmat", "SVC")),
    )
