"""Progress, errors and exit status, all on stderr."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from senone.errors import Problem, SenoneError, UsageError
from senone.progress import Progress

if TYPE_CHECKING:
    import rich.progress

EXIT_NOTHING_USABLE = 1
EXIT_WRONG_USAGE = 2
EXIT_SOME_FAILED = 3


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class TerminalProgress(Progress):
    """Notes as lines; on a terminal, also bars with the time left."""

    def __init__(self) -> None:
        self._bars: rich.progress.Progress | None = None
        _announce_compilation(self.note)

    def note(self, message: str) -> None:
        say(message)

    @contextmanager
    def task(self, label: str, total: float) -> Iterator[Callable[[float], None]]:
        if not sys.stderr.isatty():
            yield lambda done: None
            return
        bars = self._bars = self._bars or _new_bars()
        bars.start()
        task = bars.add_task(label, total=total)
        try:
            yield lambda done: bars.advance(task, done)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()


def _new_bars() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )


def _announce_compilation(note: Callable[[str], None]) -> None:
    """Explain the pause, the first time that a kernel is missing from the compile cache."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                note("Compiling for this processor. This happens once; later runs start at once.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())


def finish(problems: Sequence[Problem]) -> None:
    """List the inputs that were left out, and exit with status 3 if there are any."""
    if problems:
        say(f"{len(problems)} left out:")
        for problem in problems:
            say(f"  {problem}")
        sys.exit(EXIT_SOME_FAILED)


@contextmanager
def reported_errors() -> Iterator[None]:
    """Turn bad input into a message and an exit status."""
    try:
        yield
    except SenoneError as error:
        say(f"Error: {error}")
        sys.exit(EXIT_WRONG_USAGE if isinstance(error, UsageError) else EXIT_NOTHING_USABLE)
