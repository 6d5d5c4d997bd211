"""The processes that `mpiexec` or `srun` started for one run. Without them there is one rank."""

import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from senone.arrays import F64, offsets_of
from senone.errors import SenoneError, UsageError
from senone.progress import Progress

Item = TypeVar("Item")

# Set by MPICH and Intel MPI, Open MPI, MVAPICH and Slurm.
_SIZE_VARIABLES = (
    "PMI_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
_HEAD_START_SECONDS = 1.0
"""When every rank meets the same error, rank 0 gets this long to be the only one that tells it."""
_FLUSH_SECONDS = 0.2
"""The launcher drops output that it has not yet forwarded when the job is aborted."""


@dataclass(frozen=True)
class Ranks:
    """`Ranks()` is a lone process; `joined_ranks` gives the launcher's group.

    Every rank must call `sum` and `gather` in the same order, from the thread that joined.
    """

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    """Among the ranks on this machine"""
    cores: int | None = None
    """This rank's part of the cores that it may run on; None is all of them."""
    _world: Any = None

    @property
    def is_first(self) -> bool:
        """Whether this is the rank that writes files and talks to the user."""
        return self.rank == 0

    def share(self, items: Sequence[Item], costs: ArrayLike | None = None) -> Sequence[Item]:
        """This rank's run of the items, which may be empty. Runs cost about the same.

        They follow each other by rank, so `gather` returns results in the items' order.
        """
        weights = np.ones(len(items), np.int64) if costs is None else np.asarray(costs)
        ends = offsets_of(np.ceil(weights).clip(1))
        owners = (ends[:-1] + ends[1:]) * self.size // max(2 * ends[-1], 1)
        first, stop = np.searchsorted(owners, [self.rank, self.rank + 1]).tolist()
        return items[first:stop]

    def sum(self, values: ArrayLike) -> F64:
        """The sum over all ranks of arrays of one shape."""
        mine = np.asarray(values, np.float64)
        if self.size == 1:
            return mine
        total = np.empty(mine.shape)
        self._world.Allreduce(np.ascontiguousarray(mine), total)
        return total

    def gather(self, value: Item) -> list[Item]:
        """Every rank's small Python value, in the order of the ranks."""
        return [value] if self.size == 1 else self._world.allgather(value)

    def joined(self, items: Sequence[Item]) -> list[Item]:
        """Every rank's items, in the order of the ranks."""
        return [item for part in self.gather(items) for item in part]

    def progress(self, progress: Progress | None) -> Progress | None:
        """`progress` on the first rank; the others stay silent."""
        return progress if self.is_first else None


@contextmanager
def joined_ranks() -> Iterator[Ranks]:
    """The process group. With several ranks, an exception in the block ends the whole job."""
    launched = next((int(n) for n in map(os.environ.get, _SIZE_VARIABLES) if n and n.isdigit()), 1)
    if launched <= 1:
        yield Ranks()
        return
    ranks = _connect(launched)
    try:
        yield ranks
    except BaseException as error:
        _abort(ranks, error)


def _connect(launched: int) -> Ranks:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise UsageError(
            f"Started as {launched} MPI ranks, but MPI cannot be loaded "
            f"({str(error).splitlines()[0]}), so each would do all the work. "
            'Install the extra (`pip install ".[mpi]"`) and an MPI library, or start one process.'
        ) from None
    world = MPI.COMM_WORLD
    if world.size != launched:
        raise UsageError(
            f"Started as {launched} ranks, but MPI sees {world.size}. Use the `mpiexec` of the MPI "
            "library that mpi4py loads, or give `srun` the `--mpi` option that fits it."
        )
    machine: Any = world.Split_type(MPI.COMM_TYPE_SHARED)
    has_affinity = hasattr(os, "sched_getaffinity")
    allowed = os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))
    rivals = sum(not allowed.isdisjoint(other) for other in machine.allgather(allowed))
    ranks = Ranks(world.rank, world.size, machine.rank, max(len(allowed) // rivals, 1), world)
    machine.Free()
    return ranks


def _abort(ranks: Ranks, error: BaseException) -> NoReturn:
    """The other ranks would wait for this one for ever."""
    if not ranks.is_first:
        time.sleep(_HEAD_START_SECONDS)
    if isinstance(error, SenoneError):
        cause = str(error)
    else:
        fault = isinstance(error, Exception)
        cause = "".join(traceback.format_exception(error)) if fault else "it was interrupted."
    print(
        f"Error on rank {ranks.rank} of {ranks.size}: {cause}\n"
        "Ending the whole job. The same command resumes from the last saved state, if any.",
        file=sys.stderr,
        flush=True,
    )
    time.sleep(_FLUSH_SECONDS)
    status = 2 if isinstance(error, UsageError) else 1
    ranks._world.Abort(status)
    os._exit(status)  # MPICH's abort may return before the launcher acts on it.
