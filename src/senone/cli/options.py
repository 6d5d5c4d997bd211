"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model made by `senone train`.")]
CorpusPath = Annotated[
    Path,
    Argument(
        metavar="CORPUS",
        help="A folder of audio and transcripts, a Kaldi data directory, a LibriSpeech tree, "
        "or one recording.",
    ),
]
LexiconFile = Annotated[
    Path | None, Option("--lexicon", metavar="FILE", help="A pronunciation dictionary.")
]
UtteranceList = Annotated[
    Path | None, Option("--list", metavar="FILE", help="Use only the utterance ids in this file.")
]
Channel = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Use this channel, counted from 1.  [default: their mean]"),
]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", min=1, metavar="N", help="Threads.  [default: every core]")
]


def channel_index(channel: int | None) -> int | None:
    """The command line counts channels from 1, and the library from 0."""
    return None if channel is None else channel - 1
