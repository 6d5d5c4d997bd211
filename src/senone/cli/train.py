from pathlib import Path
from typing import Annotated

from typer import Option

from senone.cli import options
from senone.cli.terminal import TerminalProgress, finish


def command(
    corpus: options.CorpusPath,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    lexicon: options.LexiconFile = None,
    recipe: Annotated[
        str, Option(metavar="NAME|FILE.toml", help="The features and stages.")
    ] = "default",
    until: Annotated[str | None, Option(metavar="STAGE", help="Stop after this stage.")] = None,
    states: Annotated[
        int | None, Option(min=1, metavar="N", help="Tied states.  [default: by amount of data]")
    ] = None,
    gaussians: Annotated[
        int | None, Option(min=1, metavar="N", help="Gaussians.  [default: by amount of data]")
    ] = None,
    utterance_list: options.UtteranceList = None,
    channel: options.Channel = None,
    jobs: options.Jobs = None,
) -> None:
    """Train a model from recordings and transcripts.

    With no lexicon, words are pronounced as they are spelled. If a run is killed, the same command
    resumes it.
    """
    from senone.api import train

    model = train(
        corpus,
        lexicon,
        output=output,
        recipe=recipe,
        until=until,
        states=states,
        gaussians=gaussians,
        utterance_list=utterance_list,
        channel=options.channel_index(channel),
        jobs=jobs,
        progress=TerminalProgress(),
    )
    finish(model.problems)
