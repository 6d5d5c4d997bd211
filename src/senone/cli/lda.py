from pathlib import Path
from typing import Annotated

from typer import Option

from senone.cli import options
from senone.cli.terminal import TerminalProgress, finish


def command(
    corpus: options.CorpusPath,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to fill.")],
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Gives the front end and tied states, and aligns.")
    ] = None,
    alignments: Annotated[
        Path | None, Option(metavar="DIR", help="Saved by `senone align --format states`.")
    ] = None,
    classes: Annotated[
        str, Option(metavar="states|phones|FILE", help="What to separate.")
    ] = "states",
    splice: Annotated[int, Option(min=0, metavar="N", help="Frames joined on either side.")] = 3,
    dimension: Annotated[
        int | None, Option(min=1, metavar="N", help="Dimensions to keep.  [default: all]")
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="A TOML front end and steps, in place of --splice."),
    ] = None,
    plot: Annotated[bool, Option("--plot", help="Draw the eigenvalues and the counts.")] = False,
    utterance_list: options.UtteranceList = None,
    channel: options.Channel = None,
    jobs: options.Jobs = None,
) -> None:
    """Estimate an LDA matrix from a model or from saved alignments, and check it."""
    from senone.api import lda, load

    analysis = lda(
        corpus,
        load(model) if model else None,
        alignments=alignments,
        classes=classes,
        splice=splice,
        dimension=dimension,
        features=config,
        output=output,
        plot=output / "lda.png" if plot else None,
        utterance_list=utterance_list,
        channel=options.channel_index(channel),
        jobs=jobs,
        progress=TerminalProgress(),
    )
    print(*analysis.checks, sep="\n")
    finish(analysis.problems)
