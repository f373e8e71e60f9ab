"""The size of an executor, for which neither Python's nor Dask's has a public name."""

import os
from typing import Any


def n_workers_of(executor: Any) -> int:
    if hasattr(executor, "_client"):
        executor._client.wait_for_workers(1)
        return sum(executor._client.nthreads().values())
    return getattr(executor, "_max_workers", None) or os.cpu_count() or 1
