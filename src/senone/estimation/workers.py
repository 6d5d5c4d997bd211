"""Ordered map, and map-and-add, over threads."""

import functools
import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self, TypeVar

from threadpoolctl import ThreadpoolController

from senone.errors import UsageError
from senone.estimation.ranks import Ranks
from senone.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD_PER_THREAD = 4
"""Results that may wait for their turn: bounds memory, and the delay after Ctrl-C."""


class Workers:
    """The threads, the MPI ranks and the progress display of one run.

    Inside `with Workers(jobs)`, maps use `jobs` threads (default: every core) and BLAS one thread
    per call. Outside it they run in the calling thread. Results always come in the order of the
    items, so nothing computed from them depends on `jobs`. A mapped function must not map.

    With several `ranks`, each maps over its own share of the data, and whatever gathers statistics
    sums them over the ranks.
    """

    def __init__(
        self, jobs: int | None = None, progress: Progress | None = None, ranks: Ranks | None = None
    ) -> None:
        if jobs is not None and jobs < 1:
            raise UsageError(f"The number of jobs must be 1 or more, not {jobs}.")
        self.ranks = ranks or Ranks()
        self.jobs = jobs or self.ranks.cores or _usable_cores()
        self.progress = self.ranks.progress(progress) or Progress()
        self._pool: ThreadPoolExecutor | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._cleanup.enter_context(_blas().limit(limits=1))
        if self.jobs > 1:
            self._pool = ThreadPoolExecutor(self.jobs)
            self._cleanup.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._pool = None
        self._cleanup.close()

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
    ) -> Iterator[Result]:
        """Lazily yield `function(item)` for each item. A `label` shows a progress bar."""
        progress = self.progress if label else Progress()
        with progress.task(label or "", len(items)) as advance:
            for result in self._results(function, items):
                advance(1)
                yield result

    def run(
        self, function: Callable[[Item], object], items: Sequence[Item], label: str | None = None
    ) -> None:
        """Call a function that writes its result in place, on every item."""
        deque(self.map(function, items, label), maxlen=0)

    def add(
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
    ) -> Result:
        """The sum, by `+` and in order, of `function(item)` over one or more items."""
        return functools.reduce(operator.add, self.map(function, items, label))

    def _results(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterable[Result]:
        if self._pool is None or len(items) == 1:
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(function, item))
            if len(pending) >= _AHEAD_PER_THREAD * self.jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@functools.cache
def _blas() -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, too long to repeat for each short clip."""
    import numpy  # noqa: F401 (loads the BLAS that is to be found)

    return ThreadpoolController()


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
