"""The executors on which the `sweep` command runs: this machine's cores, or a Dask cluster."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from sim.support.errors import InputError
from sim.support.progress import local_cores

CONNECT_SECONDS = 5
WORKER_SECONDS = 30
POLL_SECONDS = 1
# Threads share the engine, which releases the GIL, but not the Python around it. A process takes a second to start.
_THREADS_UP_TO = 64


@contextmanager
def local_workers(points: int) -> Iterator[Executor | None]:
    """All cores, for this many points. None if there is nothing to share out."""
    workers = min(local_cores(), points)
    if workers < 2:
        yield None
        return
    executor = ThreadPoolExecutor(workers) if points <= _THREADS_UP_TO else _process_pool(workers)
    try:
        yield executor
    except BrokenExecutor:
        raise InputError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        executor.shutdown(cancel_futures=True)


def _process_pool(workers: int) -> Executor:
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), initializer=_end_with_parent)
    # Ctrl-C reaches the whole process group. Workers that start with it ignored leave it to the parent.
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        for _ in range(workers):
            pool.submit(int)
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
    return pool


def _end_with_parent() -> None:
    """A parent that is killed cannot shut its pool down."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def dask_workers(address: str, note: Callable[[str], None]) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'") from None

    dask: Any = distributed  # most of its functions are not annotated
    for logger in ("distributed", "distributed.client"):  # they log a traceback for each error that they raise
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    try:
        # A Client that fails to start hangs when it is collected, so ask without one first.
        asyncio.run(asyncio.wait_for(_greet(dask, address), CONNECT_SECONDS))
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, ImportError) as error:
        cause = str(error) or f"no answer in {CONNECT_SECONDS} s"
        raise InputError(f"cannot reach a Dask scheduler at {address!r}: {cause}") from None
    try:
        _check_workers(client, address)
        with _while_workers_last(client, address, note) as executor:
            yield executor
    except (CancelledError, dask.KilledWorker, dask.comm.CommClosedError, dask.client.ClosedClientError) as error:
        raise InputError(f"the Dask cluster at {address} was lost during the sweep ({type(error).__name__})") from None
    finally:
        client.close(timeout=CONNECT_SECONDS)


@contextmanager
def _while_workers_last(client: Any, address: str, note: Callable[[str], None]) -> Iterator[Executor]:
    """A scheduler keeps its tasks for ever, in case a worker comes. This cancels them if none does."""
    executor = client.get_executor(pure=False)
    is_over, is_deserted = threading.Event(), threading.Event()

    def watch() -> None:
        deadline = None
        with suppress(Exception):  # the sweep itself reports a lost scheduler
            while not is_over.wait(POLL_SECONDS):
                if client.nthreads():
                    deadline = None
                elif deadline is None:
                    deadline = time.monotonic() + WORKER_SECONDS
                    note(f"the Dask cluster has no worker left. Waiting {WORKER_SECONDS} s for one")
                elif time.monotonic() > deadline:
                    is_deserted.set()
                    executor.shutdown(wait=False)
                    return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield executor
    except (CancelledError, RuntimeError):
        if not is_deserted.is_set():
            raise
        raise InputError(
            f"the last worker of the Dask cluster at {address} has died, and none joined in {WORKER_SECONDS} s"
        ) from None
    finally:
        is_over.set()


async def _greet(dask: Any, address: str) -> None:
    async with dask.rpc(address, connection_args=dask.Security().get_connection_args("client")) as server:
        if (kind := (await server.identity())["type"]) != "Scheduler":
            raise ValueError(f"a {kind} answers there")


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise InputError(f"no worker joined the Dask scheduler at {address} in {WORKER_SECONDS} s") from None
    try:
        # Any function of ours will do: to receive it, they must import the package.
        client.run_on_scheduler(local_cores)
        client.run(local_cores)
    except ImportError as error:
        raise InputError(f"install fa-explorer on the scheduler and the workers at {address}: {error}") from None
