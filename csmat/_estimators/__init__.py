"""The scikit-learn class layer."""
