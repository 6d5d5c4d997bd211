"""`senone reestimate`: more Baum-Welch passes, or MAP, from a trained model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from senone.cli import estimation_options as shared
from senone.cli import options
from senone.cli.several import Command as Command
from senone.cli.terminal import TerminalProgress, finish
from senone.errors import UsageError


def command(
    model: Annotated[
        Path | None, Argument(metavar="MODEL", help="The model to go on from.")
    ] = None,
    corpus: Annotated[
        Path | None, Argument(metavar="CORPUS", help="In any layout that `train` reads.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The model to write.")
    ] = None,
    numiters: Annotated[
        int | None, Option(metavar="N", help="Passes over the data.  [default: 1]")
    ] = None,
    prune: Annotated[
        float | None, Option(metavar="X", help="The forward-backward beam.  [default: 300]")
    ] = None,
    minmodel: Annotated[
        float | None,
        Option(metavar="X", help="Skip what lies X nats below a frame's best.  [default: 10]"),
    ] = None,
    mincount: shared.Mincount = None,
    trainfile: Annotated[
        Path | None, Option(metavar="FILE", help="Transcripts as Kaldi `text` or an HTK MLF.")
    ] = None,
    labels: Annotated[
        str | None,
        Option(metavar="words|models", help="What --trainfile holds.  [default: what fits best]"),
    ] = None,
    update: shared.Update = None,
    dumpacc: Annotated[
        Path | None, Option(metavar="FILE", help="Save the first pass's accumulators.")
    ] = None,
    dumpstate: Annotated[
        Path | None, Option(metavar="FILE", help="Write state and mixture occupancies.")
    ] = None,
    dumpcount: Annotated[Path | None, Option(metavar="FILE", help="Write model counts.")] = None,
    continue_from: Annotated[
        list[Path] | None,
        Option("--continue", metavar="FILE...", help="Add MODEL's saved accumulators."),
    ] = None,
    type: Annotated[
        str | None, Option(metavar="normal|map", help="The update.  [default: normal]")
    ] = None,
    statfile: shared.Statfile = None,
    method: shared.Method = None,
    beta: Annotated[float | None, Option(metavar="X", help="See --method.  [default: 1]")] = None,
    basename: shared.Basename = None,
    variance_floor: shared.VarianceFloor = None,
    absolute_floor: shared.AbsoluteFloor = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="TOML with any argument or option, and feature steps."),
    ] = None,
    lexicon: options.LexiconFile = None,
    utterance_list: options.UtteranceList = None,
    channel: options.Channel = None,
    jobs: options.Jobs = None,
) -> None:
    """Continue a model, add data to it, or adapt it by MAP, with every control.

    The command line overrides --config, which overrides the defaults.
    """
    typed = shared.given(**locals() | {"channel": options.channel_index(channel), "config": None})

    from senone.reestimation.config import read_config
    from senone.reestimation.run import reestimate

    settings = (read_config(config) if config else {}) | typed
    for name, form in (("model", "MODEL"), ("corpus", "CORPUS"), ("output", "-o FILE")):
        if name not in settings:
            raise UsageError(f"{form} is missing. Give it here, or as `{name}` in a --config file.")
    finish(reestimate(**settings, progress=TerminalProgress()).problems)
