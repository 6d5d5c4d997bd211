"""What can go wrong with a user's input, in a form that can be shown without a traceback."""

from dataclasses import dataclass


class SenoneError(Exception):
    """Bad input or an impossible request. The message names the file, the cause and the remedy."""


class UsageError(SenoneError):
    """An option or argument that makes no sense, whatever the files hold."""


@dataclass(frozen=True)
class Problem:
    """One input that was left out while the rest of the run went on."""

    source: str
    """The file or utterance, as the user would look for it."""
    reason: str
    """The cause and the remedy."""

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


class NothingUsableError(SenoneError):
    """Every input failed; `problems` says why."""

    def __init__(self, message: str, problems: tuple[Problem, ...]) -> None:
        super().__init__("\n  ".join([message, *map(str, problems)]))
        self.problems = problems
