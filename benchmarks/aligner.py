"""Aligning each corpus, boundary error, digit recognition and start-up. Prints Markdown."""

import os
import sys
import tempfile
from pathlib import Path

from common import CORPORA, row, run, senone, table, word_error


def train(name, model, *options, **environment):
    lexicon = "--lexicon", CORPORA / name / "lexicon.txt"
    return senone("train", CORPORA / name / "train", *lexicon, *options, "-o", model, **environment)


def start_up(work):
    table("Start-up", "Command", "First run, s", "Later, s")
    model, an4 = work / "an4.senone", CORPORA / "an4"
    compiled = {"NUMBA_CACHE_DIR": work / "compiled"}
    clip = min((an4 / "test").rglob("*.wav"))
    decode = "decode", model, clip, "--lm", an4 / "lm.arpa", "-o", work / "words"
    for label, command in {
        "`--help`": lambda: senone("--help"),
        "`train` on `an4`": lambda: train("an4", model, **compiled),
        "then `align` on one clip": lambda: senone("align", model, clip, "-o", work, **compiled),
        "then `decode` on one clip": lambda: senone(*decode, **compiled),
    }.items():
        row(label, *(f"{command().seconds:.2f}" for _ in range(2)))


def corpora(work):
    table("Default models on their training data", "Corpus", "Aligned", "`train`, s", "`align`, s")
    for name in ("an4", "emodb", "fsdd", "libri"):
        training = train(name, work / f"{name}.senone")
        aligning = senone(
            "align", work / f"{name}.senone", CORPORA / name / "train", "-o", work / name
        )
        counts = (
            len(list(folder.rglob(pattern)))
            for folder, pattern in (
                (work / name, "*.TextGrid"),
                (CORPORA / name / "train", "*.wav"),
            )
        )
        seconds = (f"{timed.seconds:.1f}" for timed in (training, aligning))
        row(f"`{name}`", " of ".join(f"{count:,}" for count in counts), *seconds)


def accuracy(work):
    table("Accuracy", "Model", "Syllable onsets in `emodb`", "Errors on `fsdd/test`, %")
    script, fsdd = Path(os.environ["SENONE_PEERS"], "onset_error.py"), CORPORA / "fsdd"
    digits = {line.split()[0] for line in (fsdd / "lexicon.txt").read_text().splitlines()}
    (work / "digits").write_text("\n".join(sorted(digits)))
    for stage in ("tri", "sat"):
        train("emodb", work / "model", "--until", stage)
        senone("align", work / "model", CORPORA / "emodb" / "train", "-o", work / stage)
        onsets = run(sys.executable, script, CORPORA / "emodb" / "onsets.tsv", work / stage).output
        train("fsdd", work / "model", "--until", stage)
        senone(
            "decode", work / "model", fsdd / "test", "--lm", work / "digits", "-o", work / "words"
        )
        row(f"`{stage}`", onsets.strip(), f"{word_error(fsdd / 'test', work / 'words'):.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        train("emodb", Path(folder, "model"))  # fills the compile cache
        for section in (corpora, accuracy, start_up):
            section(Path(folder))
