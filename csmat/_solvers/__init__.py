"""Solvers: they take checked arrays, drive the kernels, and know nothing of scikit-learn."""
