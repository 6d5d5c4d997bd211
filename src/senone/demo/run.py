"""Train on the synthetic corpus, align it, and compare with the truth."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from senone.align.alignment import Alignment
from senone.api import train
from senone.arrays import F64
from senone.demo.synthesis import SyntheticCorpus, synthesise_corpus
from senone.errors import UsageError
from senone.files import write_text
from senone.progress import Progress

_NOTICE = "This folder was made by `senone demo`. Its speech is synthetic.\n"


def run_demo(folder: Path, progress: Progress) -> str:
    """Fill `folder`, and return the report."""
    marker = folder / "README.txt"
    ours = marker.is_file() and marker.read_bytes() == _NOTICE.encode()
    if folder.is_dir() and any(folder.iterdir()) and not ours:
        raise UsageError(f"{folder}: already holds other files. Choose an empty folder with -o.")
    write_text(marker, _NOTICE)
    progress.note("Synthesising a corpus: six artificial voices speaking a made-up language.")
    corpus = synthesise_corpus(folder)
    model = train(corpus.folder, corpus.lexicon, output=folder / "model.senone", progress=progress)
    aligned = model.align_corpus(corpus.folder, output=folder / "aligned", progress=progress)
    errors = 1000 * boundary_errors(corpus, aligned)
    return (
        f"Aligned {len(aligned)} of {len(corpus.phones)} synthetic utterances "
        f"({corpus.seconds / 60:.1f} minutes).\n"
        f"Error against the true phone boundaries: mean {errors.mean():.1f} ms, "
        f"{100 * np.mean(errors <= 20):.1f}% within 20 ms. Real speech is harder.\n"
        f"The corpus, the model and the TextGrids are in {folder}"
    )


def boundary_errors(corpus: SyntheticCorpus, alignments: Iterable[Alignment]) -> F64:
    """Seconds between each true and found start and end of a phone."""
    pairs = [
        (true[:2], found[:2])
        for alignment in alignments
        for true, found in zip(
            corpus.phones[alignment.utterance.id],
            [phone for phone in alignment.phones if phone.label],
            strict=True,
        )
    ]
    return np.abs(np.diff(pairs, axis=1)).ravel()
