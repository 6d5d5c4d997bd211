"""Options that take several values in a row, like `--beta 0.1 1 10`."""

import re
from typing import Any

from typer.core import TyperCommand

# A value's form tells where the row ends, so arguments may still follow it.
_VALUES = {
    "--beta": re.compile(r"[\d.]+([eE][-+]?\d+)?"),
    "--update": re.compile(r"(mean|variance|weight|state|transp|all|,)+"),
    "--continue": re.compile(r"[^-].*"),
}


class Command(TyperCommand):
    """Repeats such an option before each further value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeatable = {name for p in self.params if p.multiple for name in p.opts} & _VALUES.keys()
        spelled: list[str] = []
        for argument in args:
            option = spelled[-2] if len(spelled) > 1 else ""
            more = option in repeatable and _VALUES[option].fullmatch(argument)
            spelled += [option, argument] if more else [argument]
        return super().parse_args(ctx, spelled)
