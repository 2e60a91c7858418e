"""A thread of limn's own, on which all compiled work runs.

The caller only waits, so it answers Ctrl-C without a signal handler of ours. Calls from several
threads take turns. And OpenMP keeps its settings for each thread, so PyTorch's stay as they were.
"""

import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import TypeVar

from ._limn import Error, Stop

T = TypeVar("T")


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
        stop = Stop()
        future: Future[T] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(stop))
                except BaseException as error:
                    future.set_exception(error)

        try:
            self._jobs.put(job)
            return future.result()
        finally:
            stop.request()
            if not future.cancel():
                wait([future])
