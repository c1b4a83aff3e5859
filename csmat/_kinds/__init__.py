"""One file per kind of candidate."""
