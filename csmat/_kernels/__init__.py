"""The Cython kernels. `csmat.reference` has their NumPy twins."""
