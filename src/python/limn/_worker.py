"""A thread of limn's own, on which all compiled work runs.

The caller only waits, so it answers Ctrl-C without a signal handler of ours. Calls from several
threads take turns. And OpenMP keeps its settings for each thread, so PyTorch's stay as they were.
"""

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from ._limn import Error, Stop

T = TypeVar("T")


calls: dict[Future[Any], Stop] = {}
exiting = threading.Event()
os.register_at_fork(after_in_child=calls.clear)


def finish(future: Future[Any], stop: Stop) -> None:
    stop.request()
    if not future.cancel():
        wait([future])


@atexit.register
def finish_all() -> None:
    """Daemon threads may still be calling, and compiled work must not outlive the interpreter."""
    exiting.set()
    for future, stop in calls.copy().items():
        finish(future, stop)


def sleep_if_abandoned() -> None:
    """Once Python exits, a daemon thread waits here for the end of the process."""
    if exiting.is_set() and threading.current_thread() is not threading.main_thread():
        threading.Event().wait()


def serve(jobs: "SimpleQueue[Callable[[], None] | None]") -> None:
    while job := jobs.get():
        job()
        # A finished job must not keep its model alive.
        del job


class Worker:
    """Its thread ends when it is collected. Unlike an executor's, it outlives the main thread."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        threading.Thread(target=serve, args=[self._jobs], name="limn", daemon=True).start()
        weakref.finalize(self, self._jobs.put, None).atexit = False

    def call(self, work: Callable[[Stop], T]) -> T:
        """Returns what `work` returns. If the wait is interrupted, the work is stopped first."""
        if os.getpid() != self._process:
            raise Error("a model does not survive fork; call limn.load in the new process")
        if sys.is_finalizing():
            raise Error("Python has ended its threads, so limn can no longer run")
        stop = Stop()
        future: Future[T] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(stop))
                except BaseException as error:
                    future.set_exception(error)

        try:
            calls[future] = stop
            sleep_if_abandoned()
            self._jobs.put(job)
            # A signal that lands on another thread does not wake this one, so the waits are short.
            while not future.done():
                wait([future], timeout=0.05)
            return future.result()
        finally:
            finish(future, stop)
            del calls[future]
            sleep_if_abandoned()
