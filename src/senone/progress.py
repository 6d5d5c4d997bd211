"""How long jobs say how far they are. The library is silent unless it is given a `Progress`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Ignores everything. Subclass it to show bars or keep a log."""

    @contextmanager
    def task(self, label: str, total: float) -> Iterator[Callable[[float], None]]:
        """Open a task of `total` units; yields the function that marks some more of them done."""
        yield lambda done: None

    def note(self, message: str) -> None:
        """One line for the user."""
