"""`senone combine`: several parameter sets in one model."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from senone.cli.estimation_options import Output
from senone.cli.terminal import say


def command(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="With the same features and tied states.")
    ],
    output: Output,
) -> None:
    """Join models, say a male and a female one, for `align` and `decode` to choose per speaker."""
    from senone.reestimation.structure import combine

    distinct = len({path.stem for path in models}) == len(models)
    named = {path.stem if distinct else str(path): path for path in models}
    combine(named, output=output)
    say(f"Wrote {output}, with the parameter sets {', '.join(named)}")
