"""What the benchmarks share: where the corpora are, timing a process, and Markdown tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CORPORA = Path(os.environ["SENONE_CORPORA"]).absolute()
CORES = len(os.sched_getaffinity(0))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """Peak resident memory"""
    output: str


def run(*command, **environment):
    """Time a whole process. Status 3, "some inputs were left out", is not accepted."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | {name: str(value) for name, value in environment.items()},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{text}")
    return Run(seconds, usage.ru_maxrss / 1024, text)


def senone(*arguments, cache=None, **environment):
    """Run the command line, with empty feature and language-model caches unless given a folder."""
    with tempfile.TemporaryDirectory() as empty:
        environment["SENONE_CACHE"] = cache or empty
        return run(sys.executable, "-m", "senone", *arguments, **environment)


def word_error(reference, hypotheses):
    return json.loads(senone("score", reference, hypotheses, "--json").output)["wer"]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title, *heads):
    print(f"\n### {title}\n")
    row(*heads)
    row(*["---"] * len(heads))
