"""`senone --function`: the only way that the command line runs a user's code."""

import runpy
from pathlib import Path
from typing import Annotated

from typer import Option

from senone.errors import UsageError


def supply_functions(
    function: Annotated[
        list[str] | None,
        Option(metavar="FILE.py:NAME", help="Run this file for a function that features need."),
    ] = None,
) -> None:
    for given in function or ():
        from senone.features.functions import function_step

        file, _, name = given.rpartition(":")
        if not Path(file).is_file():
            raise UsageError(f"--function {given}: no such file. Write it as FILE.py:NAME.")
        try:
            defined = runpy.run_path(file)
        except Exception as error:
            raise UsageError(f"{file}: failed to run: {error!r}. Mend it.") from None
        if not callable(defined.get(name)):
            raise UsageError(f"{file}: defines no function `{name}`. Check the name.")
        function_step(defined[name], name)
