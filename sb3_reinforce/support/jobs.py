"""Runs jobs in worker processes, on this machine or on a Dask cluster. A job has a process to itself and one thread."""

import multiprocessing
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import islice
from typing import Any, Self

import cloudpickle
import torch as th
from loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from sb3_reinforce.support.processes import new_pool
from sb3_reinforce.support.resources import torch_threads

# SB3 seeds global generators, so two jobs in the threads of one Dask worker would spoil each other's seeds.
_ONE_JOB_AT_A_TIME = threading.Lock()


class Workers(ABC):
    """A pool that is closed, running jobs and all, when its ``with`` block ends."""

    def run[Key](
        self, jobs: Iterable[tuple[Key, Callable[[], Any]]], each_second: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[Key, Future]]:
        """Yield each job's key and outcome as it ends. A job is taken from ``jobs`` only when a worker is free."""
        waiting, running = iter(jobs), dict[Future, Key]()
        while True:
            for key, job in islice(waiting, max(0, self._size() - len(running))):
                running[self._submit(cloudpickle.dumps(job))] = key
            if not running:
                return
            each_second()
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, *_: object) -> None: ...

    @abstractmethod
    def _size(self) -> int: ...

    @abstractmethod
    def _submit(self, job: bytes) -> Future: ...


class LocalWorkers(Workers):
    """Each worker is a pool of its own, so that one that dies takes no other job with it."""

    def __init__(self, n_workers: int) -> None:
        self._n_workers = n_workers if n_workers > 0 else os.cpu_count() or 1
        self._pools: dict[Future, ProcessPoolExecutor] = {}

    def _size(self) -> int:
        return self._n_workers

    def _submit(self, job: bytes) -> Future:
        ended = next((future for future in self._pools if future.done()), None)
        pool = self._pools.pop(ended) if ended else _new_pool()
        try:
            future = pool.submit(_call, job)
        except BrokenExecutor:
            return self._submit(job)
        self._pools[future] = pool
        return future

    def __exit__(self, *_: object) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)


class DaskWorkers(Workers):
    """Dask itself moves a job to another worker when one dies."""

    def __init__(self, address: str) -> None:
        from distributed import Client

        self._client = Client(address, set_as_default=False)
        self._executor = self._client.get_executor(pure=False)
        if not self._client.nthreads():
            print(f"Waiting for a Dask worker to join {address}", file=sys.stderr)

    def _size(self) -> int:
        return max(1, len(self._client.nthreads()))

    def _submit(self, job: bytes) -> Future:
        return self._executor.submit(_call, job)

    def __exit__(self, *_: object) -> None:
        self._client.close()


def _new_pool() -> ProcessPoolExecutor:
    # A fork skips seconds of imports and knows the envs that the caller registered. It is unsafe off Linux and beside CUDA.
    method = "fork" if sys.platform == "linux" and not th.cuda.is_available() else "spawn"
    return new_pool(method)


def _call(job: bytes) -> Any:
    multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may start no process
    with _ONE_JOB_AT_A_TIME, torch_threads(1), threadpool_limits(1):
        return cloudpickle.loads(job)()
