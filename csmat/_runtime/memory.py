"""The memory that a solve may take."""

MEMORY_LIMIT = 8 * 2**30


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse a solve before it allocates."""
    if n_bytes > MEMORY_LIMIT:
        raise ValueError(
            f"{what} needs {n_bytes / 2**30:,.1f} GiB of memory, above the limit of "
            f"{MEMORY_LIMIT / 2**30:g} GiB. {way_out}"
        )
