"""An analysis as files, and as a picture."""

from pathlib import Path

import kaldiio
import numpy as np

from senone.discriminant.analysis import LdaAnalysis
from senone.files import PathLike, atomic_path, write_text


def write_analysis(analysis: LdaAnalysis, folder: PathLike) -> None:
    statistics = analysis.statistics
    arrays = {
        "lda": analysis.matrix,
        "total_scatter": statistics.total,
        "within_scatter": statistics.within,
        "eigenvalues": analysis.full.eigenvalues,
    }
    for name, array in arrays.items():
        with atomic_path(Path(folder, f"{name}.npy")) as partial, partial.open("wb") as file:
            np.save(file, array)
    with atomic_path(Path(folder, "lda.mat")) as partial, partial.open("wb") as file:
        kaldiio.save_mat(file, analysis.matrix.astype(np.float32))
    counts = zip(analysis.class_names, statistics.counts, strict=True)
    write_text(Path(folder, "counts.txt"), "".join(f"{name} {n:.0f}\n" for name, n in counts))
    write_text(Path(folder, "checks.txt"), "".join(f"{check}\n" for check in analysis.checks))


def plot_analysis(analysis: LdaAnalysis, path: PathLike) -> None:
    """The eigenvalues and the classes' counts, as a PNG file."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    spectrum, counts = figure.subplots(1, 2)
    eigenvalues = analysis.full.eigenvalues[: analysis.full.rank]
    spectrum.semilogy(np.arange(len(eigenvalues)) + 1, eigenvalues.clip(1e-8), ".-")
    spectrum.axvline(
        analysis.dimension + 0.5, color="grey", linestyle="--", label="kept up to here"
    )
    spectrum.set(xlabel="Direction", ylabel="Between-class over within-class variance")
    spectrum.legend()
    frames = np.sort(analysis.statistics.counts)[::-1]
    counts.plot(np.arange(len(frames)) + 1, frames, ".-")
    counts.set_yscale("symlog", linthresh=1)
    counts.set(xlabel="Class, largest first", ylabel="Frames")
    with atomic_path(path) as partial:
        figure.savefig(partial, format="png", dpi=120)
