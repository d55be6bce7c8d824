"""Where parallel work runs: in this process, in others or on a cluster. Also the optional libraries."""

import logging
import pkgutil
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib import import_module
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Annotated, Any, Literal, TypeVar

from provfair import __version__
from provfair.core.errors import OptionError, ProvfairError
from provfair.core.limits import MAX_THREADS
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.core.text import quoted

_PACKAGES_OF = {
    "lightfm": "lightfm-next",
    "backbones": "cornac implicit torch",
    "delta": "deltalake",
    "cluster": "cryptography distributed",
    "spark": "pandas pyarrow pyspark",
}

Result = TypeVar("Result")

LOCAL = "local"
_LOOPBACK = "127.0.0.1"
_SECONDS_TO_ANSWER = 5
_SECONDS_FOR_A_WORKER = 60
_SECONDS_FOR_A_REPLACEMENT = 30
_SECONDS_BETWEEN_CHECKS = 1

Jobs = Annotated[int, Option("Number of worker processes.", low=1, high=MAX_THREADS)]
Cluster = Annotated[
    str | None,
    Option(
        "Use the Dask cluster whose scheduler has this address, or start a local one.",
        metavar="ADDRESS|local",
        for_tables=True,
    ),
]


def require(
    module: str, needed_by: str, extra: Literal["lightfm", "backbones", "cluster", "delta", "spark"]
) -> ModuleType:
    """Import a module of an optional library, or say that this option needs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise OptionError(
            f"{needed_by} needs the {extra} extra ({error}). Install it with "
            f'`pip install ".[{extra}]"` in a checkout of provfair, or `pip install {_PACKAGES_OF[extra]}`.'
        ) from error


class InlineExecutor(Executor):
    """Runs each task at once, in the caller's thread, so that one job needs no other code than many."""

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class _DaskPool(Executor):
    """Cancels its tasks once the cluster has had no worker for a while. Dask would keep them for ever."""

    def __init__(self, client: Any, jobs: int) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self.capacity = max(jobs, sum(client.nthreads().values()))
        self._unfinished: set[Future[Any]] = set()
        self._ended = threading.Event()
        self.lost_its_workers = False
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = self._executor.submit(fn, *args, **kwargs)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._ended.set()

    def _watch(self) -> None:
        seconds_without = 0
        while not self._ended.wait(_SECONDS_BETWEEN_CHECKS):
            with suppress(Exception):  # when the scheduler is lost, the client cancels the tasks itself
                seconds_without = 0 if self._client.nthreads() else seconds_without + _SECONDS_BETWEEN_CHECKS
            if seconds_without >= _SECONDS_FOR_A_REPLACEMENT:
                for future in self._unfinished.copy():
                    self.lost_its_workers = True
                    future.cancel()


def capacity_of(executor: Executor) -> int:
    """How many tasks keep an executor of `executor_for` busy. More in flight only take memory."""
    return getattr(executor, "capacity", 1)


def executor_for(cluster: str | None, jobs: int) -> AbstractContextManager[Executor]:
    """An executor with `jobs` workers or, at an address, with that cluster's. Leaving ends unfinished tasks.

    Tasks and their results must pickle. No worker imports the caller's script, so it needs no main guard.
    """
    if cluster is not None:
        return _dask(cluster, jobs)
    return _processes(jobs) if jobs > 1 else InlineExecutor()


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    import loky

    pool = loky.ProcessPoolExecutor(jobs, initializer=_ignore_interrupts)
    pool.capacity = jobs
    try:
        yield pool
    except BrokenExecutor as error:
        raise ProvfairError(
            f"A worker process died, most likely for lack of memory. Lower {option('jobs')}."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process of a terminal. Only the parent should handle it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _dask(address: str, jobs: int) -> Iterator[Executor]:
    dask, distributed = (require(module, option("cluster"), "cluster") for module in ("dask", "distributed"))
    with ExitStack() as stack:
        # Tasks are large on purpose: each carries its run, so that none is lost with a worker.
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
        _require_same_version(client, address)
        pool = stack.enter_context(_DaskPool(client, jobs))
        try:
            yield pool
        except distributed.KilledWorker as error:
            raise ProvfairError(
                "One task ended several of the cluster's workers, most likely for lack of memory."
            ) from error
        except Exception as error:
            if pool.lost_its_workers:
                raise ProvfairError(
                    f"The scheduler at {quoted(address)} lost its last worker, and no other joined within "
                    f"{_SECONDS_FOR_A_REPLACEMENT} seconds. See the workers' logs, and start them again."
                ) from error
            if isinstance(error, CancelledError) or client.status != "running":
                raise ProvfairError(f"Lost the connection to the scheduler at {quoted(address)}.") from error
            raise


def _require_same_version(client: Any, address: str) -> None:
    """The scheduler unpickles tasks too. Another version could give other numbers without an error."""
    # A function of the standard library, since one of provfair's would not unpickle where it is missing.
    question = pkgutil.resolve_name, "provfair:__version__"
    try:
        answers = {f"The scheduler at {quoted(address)}": client.run_on_scheduler(*question)}
    except ImportError as error:
        answers = {f"The scheduler at {quoted(address)}": error}
    for worker, answer in client.run(*question, on_error="return").items():
        answers[f"The worker at {quoted(worker)}"] = answer
    for who, answer in answers.items():
        if answer != __version__:
            fault = (
                f"has provfair {answer}" if isinstance(answer, str) else f"cannot import provfair ({answer})"
            )
            raise ProvfairError(
                f"{who} {fault}. Install provfair {__version__} for the scheduler and every worker, "
                "and restart them."
            )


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
                f"No Dask scheduler answers at {quoted(address)}. Give {option('cluster')} the address that "
                "`dask scheduler` prints, such as tcp://HOST:8786, or local."
            ) from error


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """A scheduler and worker processes that listen on loopback only, and admit only this process."""
    import dask
    import distributed

    # Importing loky registers its way to start a process, which does not import the main script.
    from loky.backend.process import LokyProcess

    LokyProcess.kill = _kill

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
        stack.enter_context(dask.config.set(settings | _temporary_tls()))
        # A cluster cannot be closed while it starts, so an interrupt waits for this thread.
        with ThreadPoolExecutor(1) as thread:
            cluster = thread.submit(start, stack).result()
        yield cluster


def _temporary_tls() -> dict[str, Any]:
    """Dask settings with a new key. Without one, any user of this machine could run code on the cluster."""
    import distributed

    require("cryptography", option("cluster", "local"), "cluster")
    keys = distributed.Security.temporary()
    settings = {"require-encryption": True, "tls.ca-file": keys.tls_ca_file}
    for role in ("client", "scheduler", "worker"):
        settings |= {f"tls.{role}.{part}": getattr(keys, f"tls_{role}_{part}") for part in ("cert", "key")}
    return {f"distributed.comm.{name}": value for name, value in settings.items()}


def _kill(process: Any) -> None:
    """Dask calls `kill` on a worker that is slow to stop, and loky's processes do not implement it."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        psutil.Process(process.pid).kill()
