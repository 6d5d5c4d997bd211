"""UBM training beside Kaldi, SIDEKIT and scikit-learn, on equal cores. Prints Markdown.

    SENONE_CORPORA=... KALDI_BIN=... python benchmarks/ubm.py [--sidekit PYTHON] [SECTION...]

Kaldi's programs are looked for in $KALDI_BIN, then on the PATH; conda-forge's build lacks
`fgmm-global-acc-stats`. Kaldi's times include starting and reading its files, and no update.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import CORES, CORPORA, row, table
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_info

from senone import enroll, load_ubm, train_ubm, verify
from senone.estimation.ranks import Ranks
from senone.estimation.workers import Workers
from senone.features.kaldi_files import write_kaldi_archive
from senone.gmm.dense import spans
from senone.ubm.em import PRESELECT, Em, Settings
from senone.ubm.inputs import list_inputs
from senone.ubm.loading import Features, Loader

FRAMES, COMPONENTS = 146_268, 1024
LIBRI = CORPORA / "libri"


def timed(function, repeats=1):
    """The least seconds, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def find(program):
    return shutil.which(program, path=os.environ["KALDI_BIN"]) or shutil.which(program)


def kaldi(program, arguments, processes=CORES):
    """Run a process on each part of the data. Gives the seconds, and the likelihood if logged."""

    def run(part):
        command = [find(program), *arguments.format(part).split()]
        single = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        return subprocess.run(
            command, env=single, capture_output=True, text=True, check=True
        ).stderr

    with ThreadPoolExecutor(processes) as pool:
        seconds, logs = timed(lambda: "".join(pool.map(run, range(processes))))
    found = re.findall(r"Overall likelihood per frame = (\S+) over (\S+)", logs)
    likelihoods, counts = np.array(found or [(np.nan, 1)], float).T
    return seconds, np.average(likelihoods, weights=counts)


def our_pass(frames, mixture):
    """Seconds for the statistics alone and with the update, and the likelihood."""
    with Workers() as workers:
        em = Em(frames, 1, Settings(), workers, Ranks())
        gathering, _ = timed(lambda: em.statistics(replace(mixture)), 3)
        whole, (_, made) = timed(lambda: em.step(replace(mixture)), 3)
    return gathering, whole, made.log_likelihood


def bare_gemm(frames, size):
    powers, weights = np.hstack([frames, frames**2]), np.ones((2 * frames.shape[1], size), "f")

    def multiply(part):
        out = np.empty((256, size), np.float32)
        for span in spans(len(part), len(out)):
            np.matmul(part[span], weights, out=out[: span.stop - span.start])

    with Workers() as workers:
        return timed(lambda: workers.run(multiply, np.array_split(powers, CORES)), 5)[0]


def scikit_learn_pass(frames, mixture):
    """Its own E- and M-step, without the setting up and the extra E-step of `fit`."""
    model = GaussianMixture(mixture.gaussian_count, covariance_type="diag")
    model.weights_, model.means_ = mixture.weights.astype(np.float32), mixture.means
    model.precisions_cholesky_ = mixture.variances**-0.5

    def step():
        likelihood, log_posteriors = model._e_step(frames)
        model._m_step(frames, log_posteriors)
        return likelihood

    with warnings.catch_warnings(action="ignore"):
        return timed(step)


def diagonal(frames, ubm, sidekit):
    heads = "senone s", "Kaldi s", "SIDEKIT s", "scikit-learn s", "Times faster than the fastest"
    table("A diagonal pass", "Components", *heads, "Bare GEMM s", "Times GEMM", "Likelihood gap")
    for size in 8, 64, COMPONENTS, 2048:
        model = ubm if size == COMPONENTS else train_ubm(frames, size, iterations=(1, 3))
        _, ours, likelihood = our_pass(frames, model.mixture)
        gemm = bare_gemm(frames, size)
        model.save("ubm.kaldi", "kaldi")
        peers = [kaldi("gmm-global-acc-stats", "ubm.kaldi ark:{0}.ark {0}.acc"), (np.nan, np.nan)]
        if sidekit:
            model.save("ubm.h5", "sidekit")
            command = [sidekit, Path(__file__).with_name("ubm_sidekit.py"), "ubm.h5", "frames.npy"]
            peers[1] = tuple(map(float, subprocess.check_output(command).split()[-2:]))
        seconds, likelihoods = np.array([*peers, scikit_learn_pass(frames, model.mixture)]).T
        times = (f"{each:.3f}".replace("nan", "not run") for each in (ours, *seconds))
        ratios = f"{np.nanmin(seconds) / ours:.1f}", f"{gemm:.3f}", f"{ours / gemm:.2f}"
        row(size, *times, *ratios, f"{np.nanmax(abs(likelihoods - likelihood)):.4f}")


def full(frames, ubm, _):
    model = train_ubm(frames, start=ubm, full=True)
    table(f"A full-covariance pass, {PRESELECT} preselected", "", "s", "Likelihood per frame")
    gathering, whole, likelihood = our_pass(frames, model.mixture)
    row("senone: preselection and statistics", f"{gathering:.3f}", f"{likelihood:.4f}")
    row("senone: the same and the update", f"{whole:.3f}", "")
    if not find("fgmm-global-acc-stats"):
        row("Kaldi `fgmm-global-acc-stats`", "not installed", "")
        return
    model.save("full.kaldi", "kaldi")
    replace(model, mixture=model.mixture.diagonal).save("ubm.kaldi", "kaldi")
    selecting, _ = kaldi("gmm-gselect", f"--n={PRESELECT} ubm.kaldi ark:{{0}}.ark ark:{{0}}.best")
    arguments = "--gselect=ark:{0}.best full.kaldi ark:{0}.ark {0}.acc"
    seconds, likelihood = kaldi("fgmm-global-acc-stats", arguments)
    row("Kaldi `gmm-gselect`, once", f"{selecting:.3f}", "")
    row("Kaldi `fgmm-global-acc-stats`", f"{seconds:.3f}", f"{likelihood:.4f}")
    row("Its time over our first row", f"{seconds / gathering:.1f}x", "")


def memory(frames, ubm, _):
    table("Peak memory of `ubm train --memory 0`", "Frames", "MiB")
    ubm.save("start")
    # The child reports its own peak: `ru_maxrss` would inherit this process's.
    script = (
        "import atexit, senone.cli; "
        "atexit.register(lambda: print(open('/proc/self/status').read())); senone.cli.main()"
    )
    recordings = np.array_split(frames, 150)
    for copies in 1, 10:
        write_kaldi_archive("many.ark", ((f"r{n}", x) for n, x in enumerate(recordings * copies)))
        options = "ubm train many.ark -o out --start start --iteration-max 1 --memory 0 --deltas 0"
        command = [sys.executable, "-c", script, *options.split()]
        status = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
        row(f"{copies * len(frames):,}", int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024)


def verification(frames, ubm, _):
    """Each of the 20 speakers enrols with two utterances; all the others are tried on all."""
    write_kaldi_archive("all.ark", [("all", frames)])
    sizes = f"--num-gauss={COMPONENTS} --num-gauss-init={COMPONENTS // 2} --num-frames={FRAMES}"
    options = f"{sizes} --num-iters=20 --num-threads={CORES} --min-gaussian-weight=0.0001"
    seconds, _ = kaldi("gmm-global-init-from-feats", f"{options} ark:all.ark theirs", processes=1)
    theirs = replace(load_ubm("theirs"), features=Features())
    utterances = list_inputs([LIBRI / "dev", LIBRI / "test"]).utterances
    names = sorted({utterance.speaker for utterance in utterances})
    known = [u for name in names for u in [u for u in utterances if u.speaker == name][:2]]
    tests = [utterance for utterance in utterances if utterance not in known]
    trials = [(name, test.id, name == test.speaker) for test in tests for name in names]
    heads = "Components", "Training s", "Equal error rate", "minDCF"
    table(f"Verification, {len(trials):,} trials with {len(tests)} targets", "UBM", *heads)
    our_seconds, _ = timed(lambda: train_ubm(frames, COMPONENTS))
    ours = replace(ubm, features=Features())
    for name, model, training in ("senone", ours, our_seconds), ("Kaldi", theirs, seconds):
        curve = verify(model, enroll(model, known), tests, trials).curve
        errors = f"{curve.equal_error_rate:.2%}", f"{curve.min_dcf():.3f}"
        row(name, model.mixture.gaussian_count, f"{training:.1f}", *errors)


def speech_frames():
    """The default features of speech from all the training speakers."""
    corpus = list_inputs(LIBRI / "train")
    loader = Loader(Features(), corpus)
    with Workers() as workers:
        loaded = loader.map(lambda _, x: x, loader.tasks(corpus.utterances[::8]), workers, "")
        frames = np.concatenate([x for _, x in loaded])
    return frames[np.arange(FRAMES) * len(frames) // FRAMES]


def main():
    sections = {each.__name__: each for each in (diagonal, full, memory, verification)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"some of: {', '.join(sections)}")
    parser.add_argument("--sidekit", type=os.path.abspath, help="a Python that has SIDEKIT")
    arguments = parser.parse_args()
    frames = speech_frames()
    kernels = {library.get("architecture") for library in threadpool_info()} - {None}
    print(f"{FRAMES:,} frames of {frames.shape[1]} dimensions; {CORES} cores; BLAS for {kernels}")
    ubm = train_ubm(frames, COMPONENTS)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        np.save("frames.npy", frames)
        for number, part in enumerate(np.array_split(frames, CORES)):
            recordings = enumerate(np.array_split(part, len(part) // 1000))
            write_kaldi_archive(f"{number}.ark", ((f"r{n:04d}", x) for n, x in recordings))
        for name in arguments.sections or sections:
            sections[name](frames, ubm, arguments.sidekit)


if __name__ == "__main__":
    main()
