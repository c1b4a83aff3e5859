import os
from pathlib import Path

import numpy as np
import pytest


def pytest_configure():
    folder = os.environ.get("CSMAT_DATA")
    if folder and not Path(folder).is_dir():
        raise pytest.UsageError(f"CSMAT_DATA names {folder}, which is no folder. Mend or unset it.")


@pytest.fixture(scope="session")
def real_data():
    """A function from a data set's name to its arrays."""
    if not os.environ.get("CSMAT_DATA"):
        pytest.skip("CSMAT_DATA is unset: point it at a folder of .npz data sets")

    def load(name):
        with np.load(Path(os.environ["CSMAT_DATA"], f"{name}.npz")) as arrays:
            return dict(arrays)

    return load


@pytest.fixture(scope="module")
def connection():
    """Two Dask workers on this machine. One that is killed comes back, empty, at a new address."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(connection):
    import dask

    with connection.as_current(), dask.config.set(scheduler="distributed"):
        yield connection


@pytest.fixture
def lose_holders(client):
    """A function that kills the workers which hold some futures, and returns their addresses."""

    async def kill(addresses):
        for nanny in client.cluster.workers.values():
            if nanny.worker_address in addresses:
                await nanny.process.process.kill()

    def lose(*futures):
        addresses = set().union(*client.who_has(list(futures)).values())
        client.sync(kill, addresses)
        return addresses

    return lose
