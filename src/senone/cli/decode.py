"""`senone decode`: recognise speech."""

from pathlib import Path
from typing import Annotated

from typer import Option

from senone.cli import options
from senone.cli.terminal import TerminalProgress, finish, say
from senone.decode.settings import Settings
from senone.errors import UsageError


def command(
    model: options.ModelFile,
    corpus: options.CorpusPath,
    lm: Annotated[
        Path, Option(metavar="FILE", help="An ARPA model, a JSGF grammar or a word list.")
    ],
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FILE", help="Each utterance's id and words go here."),
    ],
    big_lm: Annotated[
        Path | None, Option(metavar="FILE", help="A larger model, to score words as they end.")
    ] = None,
    rescore: Annotated[
        Path | None, Option(metavar="FILE", help="A model to rescore the lattices with.")
    ] = None,
    isolated: Annotated[
        bool, Option("--isolated", help="Each utterance is exactly one line of the word list.")
    ] = False,
    lexicon: options.LexiconFile = None,
    ctm: Annotated[
        Path | None, Option(metavar="FILE", help="Write word times and confidences.")
    ] = None,
    nbest: Annotated[Path | None, Option(metavar="FILE", help="Write N-best lists.")] = None,
    nbest_size: Annotated[
        int | None, Option(min=1, metavar="N", help="Entries in each list.  [default: 10]")
    ] = None,
    lattices: Annotated[
        Path | None, Option(metavar="DIR", help="Write lattices in HTK's format.")
    ] = None,
    tune: Annotated[
        Path | None,
        Option(metavar="CORPUS", help="First choose the weight and penalty on this corpus."),
    ] = None,
    lm_weight: Annotated[
        float, Option(metavar="X", help="Multiplies the language model's log-probabilities.")
    ] = Settings.lm_weight,
    word_penalty: Annotated[
        float, Option(metavar="X", help="The cost of each word; more gives fewer words.")
    ] = Settings.word_penalty,
    beam: Annotated[
        float, Option(metavar="X", help="Drop paths that score this far below the best.")
    ] = Settings.beam,
    max_active: Annotated[
        int, Option(metavar="N", help="Keep at most about this many HMMs in a frame.")
    ] = Settings.max_active,
    lattice_beam: Annotated[
        float, Option(metavar="X", help="The same as --beam, for whole paths in lattices.")
    ] = Settings.lattice_beam,
    utterance_list: options.UtteranceList = None,
    channel: options.Channel = None,
    jobs: options.Jobs = None,
) -> None:
    """Recognise the words in recordings. They need no transcripts.

    The model holds the lexicon that it was trained with; --lexicon adds to that.
    """
    from senone.api import load

    if nbest_size is not None and nbest is None:
        raise UsageError("--nbest-size has nothing to apply to. Add --nbest FILE.")
    settings = Settings(lm_weight, word_penalty, beam, max_active, lattice_beam)
    recogniser = load(model).with_lexicon(lexicon)
    result = recogniser.decode_corpus(
        corpus,
        lm,
        big_lm=big_lm,
        rescore=rescore,
        isolated=isolated,
        settings=settings,
        tune=tune,
        output=output,
        ctm=ctm,
        nbest_output=nbest,
        nbest=nbest_size,
        lattices=lattices,
        utterance_list=utterance_list,
        channel=options.channel_index(channel),
        jobs=jobs,
        progress=TerminalProgress(),
    )
    say(f"Recognised {len(result):,} utterance(s) into {output}")
    finish(result.problems)
