"""One embedded Baum-Welch pass beside HTK's HERest, which must be on the PATH. Prints Markdown.

Both get the same monophones with 8 Gaussians a state, the same 39-dimensional feature files, the
same phone strings, and a beam of 300.
"""

import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import CORES, CORPORA, row, run, senone, table

from senone import Model, load
from senone.corpus.layouts import read_corpus
from senone.estimation.workers import Workers
from senone.interop.htk_mmf import write_monophone_mmf
from senone.reestimation.resize import split_mixtures
from senone.reestimation.run import Passes
from senone.reestimation.trainer import Reestimator, prepare
from senone.training.stage import run_passes

REPEATS = 3
RECIPE = """
[[stages]]
name = "mono"
start = "flat"
hours = 1
shortest = true
gaussians = 1
passes = ["baum-welch*4", "viterbi*4"]
"""


def set_up(corpus, work):
    features, recipe = work / "features", work / "recipe.toml"
    steps = "--normalise", "speaker", "--deltas", 2
    senone("features", corpus / "train", *steps, "--format", "htk", "-o", features)
    recipe.write_text(RECIPE)
    options = "--lexicon", corpus / "lexicon.txt", "--recipe", recipe
    senone("train", features, *options, "-o", work / "model")
    model = Model(split_mixtures(work / "model", per_state=8))
    model = model.reestimate(features, numiters=4, output=work / "model")
    write_monophone_mmf(model.acoustic, work / "model.mmf")
    (work / "phones").write_text("\n".join(model.info()["phones"]) + "\n")
    entries = (
        f'"*/{alignment.utterance.source.path.stem}.lab"\n'
        + "".join(f"{phone.label or 'sil'}\n" for phone in alignment.phones)
        for alignment in model.align_corpus(features)
    )
    (work / "phones.mlf").write_text("#!MLF!#\n" + "".join(f"{entry}.\n" for entry in entries))
    files = [utterance.source.path for utterance in read_corpus(features).utterances]
    for part in range(CORES):
        (work / f"{part}.scp").write_text("".join(f"{path}\n" for path in files[part::CORES]))
    (work / "htk").mkdir()


def herest(work):
    """Seconds for a process per core and the one that merges them, and the log-likelihood."""
    shared = "-H", work / "model.mmf", "-M", work / "htk", "-T", 1

    def accumulate(part):
        inputs = "-I", work / "phones.mlf", "-S", work / f"{part}.scp"
        run("HERest", *shared, "-t", 300, 600, 3000, *inputs, "-p", part + 1, work / "phones")

    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(accumulate, range(CORES)))
    log = run("HERest", *shared, "-p", 0, work / "phones", *(work / "htk").glob("*.acc")).output
    return time.perf_counter() - start, float(re.search(r"per frame = (\S+)", log)[1])


def pass_alone(work):
    """Seconds from features in memory to the new model, and the log-likelihood."""
    model = load(work / "model").acoustic
    with Workers() as workers:
        data = prepare(model, work / "features", workers, trainfile=work / "phones.mlf").data
        start = time.perf_counter()
        (report,) = run_passes(
            Reestimator(model, Passes().stage("one"), data, workers), lambda _: None
        )
        return time.perf_counter() - start, report["log_likelihood"]


def main():
    table(
        f"One Baum-Welch pass, best of {REPEATS}", "Corpus", "HERest, s", "`senone reestimate`, s",
        "Ratio", "Its pass alone, s", "Ratio", "Log-likelihood per frame, ours / HTK's",
    )  # fmt: skip
    for name in ("an4", "libri"):
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            set_up(CORPORA / name, work)
            command = (
                "reestimate",
                work / "model",
                work / "features",
                "--trainfile",
                work / "phones.mlf",
            )
            whole = min(senone(*command, "-o", work / "out").seconds for _ in range(REPEATS))
            theirs, their_likelihood = min(herest(work) for _ in range(REPEATS))
            alone, likelihood = min(pass_alone(work) for _ in range(REPEATS))
        row(
            f"`{name}`", f"{theirs:.2f}", f"{whole:.2f}", f"{theirs / whole:.1f}x", f"{alone:.2f}",
            f"{theirs / alone:.1f}x", f"{likelihood:.4f} / {their_likelihood:.4f}",
        )  # fmt: skip


if __name__ == "__main__":
    main()
