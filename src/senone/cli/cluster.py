"""`senone cluster`: fewer tied states for a saved model."""

from typing import Annotated

from typer import Option

from senone.cli import options
from senone.cli.estimation_options import Output, Statfile
from senone.cli.terminal import say


def command(
    model: options.ModelFile,
    output: Output,
    states: Annotated[int, Option(min=1, metavar="N", help="How many are to be left.")],
    across_units: Annotated[
        bool, Option("--across-units", help="Also merge states of different phones or words.")
    ] = False,
    statfile: Statfile = None,
) -> None:
    """Tie a model's most similar states. Re-estimate it afterwards."""
    from senone.reestimation.resize import cluster_states

    result = cluster_states(
        model, states=states, across_units=across_units, statfile=statfile, output=output
    )
    say(f"Wrote {output}, with {result.mixtures.senone_count:,} states")
