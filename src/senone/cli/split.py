"""`senone split`: more Gaussians for a saved model."""

from typing import Annotated

from typer import Option

from senone.cli import options
from senone.cli.estimation_options import Output, Statfile
from senone.cli.terminal import say


def command(
    model: options.ModelFile,
    output: Output,
    gaussians: Annotated[
        int | None, Option(min=1, metavar="N", help="In all, shared out by occupancy.")
    ] = None,
    per_state: Annotated[int | None, Option(min=1, metavar="N", help="In every state.")] = None,
    statfile: Statfile = None,
) -> None:
    """Split a model's heaviest Gaussians. Re-estimate it afterwards."""
    from senone.reestimation.resize import split_mixtures

    result = split_mixtures(
        model, gaussians=gaussians, per_state=per_state, statfile=statfile, output=output
    )
    say(f"Wrote {output}, with {result.mixtures.gaussian_count:,} Gaussians")
