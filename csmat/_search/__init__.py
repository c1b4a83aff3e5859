"""MatrixClassifierCV's search. It sits between that estimator and the solvers."""
