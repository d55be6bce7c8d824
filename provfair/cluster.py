"""Where parallel work runs: in this process, in others on this machine, or on a Dask cluster."""

import logging
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypeVar

from provfair.errors import OptionError, ProvfairError
from provfair.extras import require
from provfair.limits import MAX_THREADS
from provfair.options import Option
from provfair.text import quoted

Result = TypeVar("Result")

LOCAL = "local"
_LOOPBACK = "127.0.0.1"
_SECONDS_TO_ANSWER = 5
_SECONDS_FOR_A_WORKER = 60

Jobs = Annotated[int, Option("Processes to work in at once.", low=1, high=MAX_THREADS)]
Cluster = Annotated[
    str | None,
    Option(
        "Work on the Dask scheduler at this address. With local, start one on this machine.",
        metavar="ADDRESS|local",
    ),
]


class InlineExecutor(Executor):
    """Runs each task at once, in the caller's thread, so that one job needs no other code than many."""

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class _Pool(Executor):
    """Another library's executor, and how many tasks it runs at once."""

    def __init__(self, executor: Executor, capacity: int) -> None:
        self._executor, self.capacity = executor, capacity

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        return self._executor.submit(fn, *args, **kwargs)


def capacity_of(executor: Executor) -> int:
    """How many tasks keep an executor of `executor_for` busy. More in flight only take memory."""
    return executor.capacity if isinstance(executor, _Pool) else 1


@contextmanager
def executor_for(cluster: str | None, jobs: int) -> Iterator[Executor]:
    """An executor with `jobs` workers or, at an address, with that cluster's. Leaving ends unfinished tasks.

    Tasks and their results must pickle. No worker imports the caller's script, so it needs no main guard.
    """
    if cluster is not None:
        with _dask(cluster, jobs) as executor:
            yield executor
    elif jobs > 1:
        with _processes(jobs) as executor:
            yield executor
    else:
        yield InlineExecutor()


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    import loky

    pool = loky.ProcessPoolExecutor(jobs, initializer=_ignore_interrupts)
    try:
        yield _Pool(pool, jobs)
    except BrokenExecutor as error:
        raise ProvfairError("A worker process died, most likely for lack of memory. Lower --jobs.") from error
    finally:
        pool.shutdown(kill_workers=True)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process of a terminal. It is for the parent to answer."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _dask(address: str, jobs: int) -> Iterator[Executor]:
    dask, distributed = (require(module, "--cluster", "cluster") for module in ("dask", "distributed"))
    with ExitStack() as stack:
        # Runs travel with their tasks on purpose: none is lost with a worker.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}))
        scheduler = stack.enter_context(local_cluster(jobs)) if address == LOCAL else address
        if address != LOCAL:
            _require_answer(address)
        client = distributed.Client(scheduler, set_as_default=False)
        stack.callback(client.close)
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            raise ProvfairError(
                f"The scheduler at {quoted(address)} has no workers. Start some with `dask worker`."
            ) from error
        if address == LOCAL:
            client.run(_ignore_interrupts)
        try:
            yield _Pool(client.get_executor(pure=False), max(jobs, sum(client.nthreads().values())))
        except distributed.KilledWorker as error:
            raise ProvfairError(
                "One task ended several of the cluster's workers, most likely for lack of memory."
            ) from error
        except CancelledError as error:
            raise ProvfairError(f"Lost the connection to the scheduler at {quoted(address)}.") from error


def _require_answer(address: str) -> None:
    """A client would wait for ever on a port that accepts a connection and then says nothing."""
    import asyncio

    import distributed

    async def greet() -> None:
        arguments = distributed.Security().get_connection_args("client")
        async with asyncio.timeout(_SECONDS_TO_ANSWER):
            connection = await distributed.comm.connect(address, **arguments)
            await connection.close()

    # On a thread of its own, since a notebook's is already running an event loop.
    with ThreadPoolExecutor(1) as thread:
        if error := thread.submit(asyncio.run, greet()).exception():
            raise OptionError(
                f"No Dask scheduler answers at {quoted(address)}. Give --cluster the address that "
                "`dask scheduler` prints, such as tcp://HOST:8786, or local."
            ) from error


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """A scheduler and worker processes that listen on loopback only, with no dashboard."""
    import dask
    import distributed
    import loky  # noqa: F401  (registers its way to start a process, which does not import the main script)

    def start(stack: ExitStack) -> Any:
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            scheduler_port=0,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        )
        return stack.enter_context(cluster)

    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="provfair-", ignore_cleanup_errors=True))
        settings = {"distributed.worker.multiprocessing-method": "loky", "temporary-directory": folder}
        stack.enter_context(dask.config.set(settings))
        # A cluster cannot be closed while it starts, so an interrupt waits for this thread.
        with ThreadPoolExecutor(1) as thread:
            cluster = thread.submit(start, stack).result()
        yield cluster
