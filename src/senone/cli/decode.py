"""`senone decode`: recognise speech."""

from pathlib import Path
from typing import Annotated

from typer import Option

from senone.cli import options
from senone.cli.terminal import TerminalProgress, finish, say
from senone.decode.settings import Settings


def command(
    model: options.ModelFile,
    corpus: options.CorpusPath,
    lm: Annotated[Path, Option(metavar="FILE")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE")],
    lm_weight: float = Settings.lm_weight,
    word_penalty: float = Settings.word_penalty,
    beam: float = Settings.beam,
    max_active: int = Settings.max_active,
    utterance_list: options.UtteranceList = None,
    jobs: options.Jobs = None,
) -> None:
    """Recognise speech."""
    from senone.corpus.layouts import as_corpus
    from senone.decode.language import as_language
    from senone.decode.recogniser import Recogniser
    from senone.estimation.workers import Workers
    from senone.features.extract import extract
    from senone.features.pipeline import apply_steps
    from senone.files import write_text
    from senone.model.acoustic import load_model

    acoustic = load_model(model)
    recogniser = Recogniser(acoustic, as_language(lm))
    listed = as_corpus(corpus, utterance_list=utterance_list, need_text=False)
    settings = Settings(lm_weight, word_penalty, beam, max_active)
    with Workers(jobs, TerminalProgress()) as workers:
        features, problems = extract(listed.utterances, acoustic.pipeline.front_end, workers)
        features = apply_steps(features, acoustic.pipeline.steps, workers)
        found = list(recogniser.recognise(features, acoustic.mixtures.scorer, settings, workers))
    pairs = list(zip(features.utterances, found, strict=True))
    problems += [u.problem("no path fits.") for u, r in pairs if r is None]
    write_text(output, "".join(" ".join([u.id, *r.words]) + "\n" for u, r in pairs if r))
    say(f"Wrote {output}")
    finish([*listed.problems, *problems])
