"""Training and decoding beside Kaldi's own recipe, stage by stage. Prints Markdown.

    python benchmarks/recogniser.py [--without-kaldi] [an4] [libri]

docs/performance.md says what the environment must hold. Kaldi takes about 20 minutes.
"""

import argparse
import json
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from common import CORES, CORPORA, row, run, senone, table, word_error

STAGES = ("mono", "tri", "lda", "sat")


class Task(NamedTuple):
    lm: str
    kaldi_sizes: tuple[int, int]
    kaldi_options: dict[str, str]
    decoded: tuple[str, ...]


TASKS = {
    "an4": Task("lm.arpa", (1800, 9000), {"DECODE_OPTIONS": "--beam 20 --lattice-beam 10"}, STAGES),
    "libri": Task("small.arpa", (2500, 15000), {"MONO_SHORTEST": "500"}, STAGES[1:]),
}


class Result(NamedTuple):
    """Of one stage. `training` is the seconds from audio to its model."""

    training: float
    states: int
    gaussians: int
    decoding: float | None
    word_error: float | None
    megabytes: float | None = None


def kaldi(corpus, task, work):
    script = Path(os.environ["SENONE_PEERS"], "kaldi.sh")
    arguments = corpus, work, *task.kaldi_sizes, corpus / task.lm
    options = task.kaldi_options | {"JOBS": CORES, "STAGES": " ".join(task.decoded)}
    log = run("bash", script, *arguments, **options).output
    seconds = {name: float(value) for name, value in re.findall(r"^(\S+) +([\d.]+) s$", log, re.M)}
    errors = {stage: float(value) for value, stage in re.findall(r"WER ([\d.]+).*exp/(\w+)/", log)}
    results, so_far = {}, seconds["lang"] + seconds["features"]
    for stage in STAGES:
        so_far += seconds[stage]
        info = run(Path(os.environ["KALDI_BIN"], "gmm-info"), work / f"exp/{stage}/final.mdl")
        sizes = (int(re.search(rf"{what} (\d+)", info.output)[1]) for what in ("pdfs", "gaussians"))
        results[stage] = Result(so_far, *sizes, seconds.get(f"decode-{stage}"), errors.get(stage))
    return results


def ours(corpus, task, work, stage, *options):
    model, hypotheses = work / f"{stage}.senone", work / "hypotheses"
    lexicon = "--lexicon", corpus / "lexicon.txt"
    training = senone("train", corpus / "train", *lexicon, "--until", stage, *options, "-o", model)
    info = json.loads(senone("info", model, "--json").output)
    decoding = errors = None
    if stage in task.decoded:
        lm = "--lm", corpus / task.lm
        decoding = senone("decode", model, corpus / "test", *lm, "-o", hypotheses).seconds
        errors = word_error(corpus / "test", hypotheses)
    sizes = info["states"], info["gaussians"]
    return Result(training.seconds, *sizes, decoding, errors, training.megabytes)


def report(label, mine, theirs):
    def both(field, pattern):
        values = (getattr(result, field, None) for result in (mine, theirs))
        return " / ".join("-" if value is None else format(value, pattern) for value in values)

    def ratio(field):
        slower = getattr(theirs, field, None)
        return f"{slower / getattr(mine, field):.1f}x" if slower else "-"

    row(
        label, both("states", ","), both("gaussians", ","), both("training", ".1f"),
        ratio("training"), f"{mine.megabytes:.0f}", both("word_error", ".2f"),
        both("decoding", ".1f"), ratio("decoding"),
    )  # fmt: skip


def compare(name, work, with_kaldi):
    corpus, task = CORPORA / name, TASKS[name]
    theirs = kaldi(corpus, task, work / "kaldi") if with_kaldi else {}
    table(
        f"`{name}`: senone / Kaldi", "Up to", "States", "Gaussians", "Training, s", "Ratio",
        "Our peak, MB", "Word error, %", "Decoding, s", "Ratio",
    )  # fmt: skip
    if with_kaldi:
        sizes = "--states", theirs["tri"].states, "--gaussians", theirs["tri"].gaussians
        report("`tri`, Kaldi's size", ours(corpus, task, work, "tri", *sizes), theirs["tri"])
    for stage in STAGES:
        report(f"`{stage}`", ours(corpus, task, work, stage), theirs.get(stage))


def language_models(work):
    corpus, hypotheses = CORPORA / "libri", work / "hypotheses"
    small, big = corpus / "small.arpa", corpus / "big.arpa"
    table("Language models, with `libri`'s `tri`", "Options", "Word error, %", "Seconds", "MB")
    for label, options in {
        "`--lm small.arpa`": ("--lm", small),
        "`--lm big.arpa`, first load": ("--lm", big),
        "`--lm big.arpa`, cached": ("--lm", big),
        "`--lm small.arpa --big-lm big.arpa`, cached": ("--lm", small, "--big-lm", big),
    }.items():
        arguments = work / "tri.senone", corpus / "test", *options, "-o", hypotheses
        timed = senone("decode", *arguments, cache=work / "cache", SENONE_FEATURE_CACHE_GB=0)
        errors = word_error(corpus / "test", hypotheses)
        row(label, f"{errors:.2f}", f"{timed.seconds:.1f}", f"{timed.megabytes:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=list(TASKS))
    parser.add_argument("--without-kaldi", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work, an4 = Path(folder), CORPORA / "an4"
        ours(an4, TASKS["an4"], work, "sat")  # fills the compile cache
        for name in arguments.corpora:
            (work / name).mkdir()
            compare(name, work / name, not arguments.without_kaldi)
        if "libri" in arguments.corpora:
            language_models(work / "libri")


if __name__ == "__main__":
    main()
