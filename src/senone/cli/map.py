"""`senone map`: a series of MAP models from saved accumulators."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from senone.cli import estimation_options as shared
from senone.cli import options
from senone.cli.several import Command as Command
from senone.cli.terminal import TerminalProgress, finish, say


def command(
    model: options.ModelFile,
    accumulators: Annotated[
        list[Path], Argument(metavar="ACCUMULATORS...", help="From `reestimate MODEL --dumpacc`.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Gets beta-B.senone for each beta.")
    ] = Path(),
    method: shared.Method = None,
    beta: Annotated[
        list[float] | None, Option(metavar="B...", help="A model for each.  [default: 1]")
    ] = None,
    held_out: Annotated[
        Path | None,
        Option(metavar="CORPUS", help="Score each model on this, and write best.senone."),
    ] = None,
    update: shared.Update = None,
    mincount: shared.Mincount = None,
    statfile: shared.Statfile = None,
    basename: shared.Basename = None,
    variance_floor: shared.VarianceFloor = None,
    absolute_floor: shared.AbsoluteFloor = None,
    lexicon: options.LexiconFile = None,
    utterance_list: options.UtteranceList = None,
    channel: options.Channel = None,
    jobs: options.Jobs = None,
) -> None:
    """Make MAP models for several weights of the prior, without another pass over the data."""
    typed = shared.given(**locals() | {"channel": options.channel_index(channel)})

    from senone.reestimation.series import BEST_FILE, map_series

    series = map_series(**typed, progress=TerminalProgress())
    say(f"Wrote {len(series.models)} model(s) into {output}")
    if series.log_likelihoods:
        print(f"beta\tlog-likelihood\nprior\t{series.prior_log_likelihood:.4f}")
        for value, score in series.log_likelihoods.items():
            print(f"{value:g}\t{score:.4f}")
        say(f"Beta {series.best_beta:g} fits the held-out data best: {output / BEST_FILE}")
    finish(series.problems)
