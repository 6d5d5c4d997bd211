from pathlib import Path
from typing import Annotated

from typer import Option

from senone.cli.terminal import TerminalProgress


def command(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to fill.")
    ] = Path("senone-demo"),
) -> None:
    """Synthesise a small corpus, train on it, align it, and report the error."""
    from senone.demo.run import run_demo

    print(run_demo(output, TerminalProgress()))
