from pathlib import Path
from typing import Annotated

from typer import Option

from senone.cli import options
from senone.cli.terminal import TerminalProgress, finish, say


def command(
    model: options.ModelFile,
    corpus: options.CorpusPath,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to fill.")],
    lexicon: options.LexiconFile = None,
    format: Annotated[
        str, Option(metavar="NAME", help="textgrid, ctm, json, csv, mlf or states.")
    ] = "textgrid",
    utterance_list: options.UtteranceList = None,
    channel: options.Channel = None,
    jobs: options.Jobs = None,
) -> None:
    """Find where each word and phone of the transcripts is spoken.

    The model holds the lexicon that it was trained with; --lexicon adds to that.
    """
    from senone.api import load

    aligner = load(model).with_lexicon(lexicon)
    result = aligner.align_corpus(
        corpus,
        output=output,
        format=format.lower(),
        utterance_list=utterance_list,
        channel=options.channel_index(channel),
        jobs=jobs,
        progress=TerminalProgress(),
    )
    say(f"Aligned {len(result):,} utterance(s) into {output}")
    finish(result.problems)
