"""What a UBM says about recordings: their statistics, and speakers' models made from them."""

import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from senone.archive import MALFORMED, Format, fingerprint
from senone.arrays import F32, F64, sum_rows
from senone.corpus.utterance import Corpus
from senone.errors import NothingUsableError, Problem, SenoneError, UsageError
from senone.estimation.workers import Workers
from senone.features.frontend import FrontEnd
from senone.features.kaldi_files import write_kaldi_archive
from senone.files import PathLike, atomic_path, check_writable
from senone.gmm.adaptation import maximum_a_posteriori
from senone.gmm.dense import accumulate_dense
from senone.gmm.full import FullMixture
from senone.gmm.full_statistics import FullScorer, full_posteriors, significant
from senone.gmm.mixtures import Mixtures
from senone.gmm.update import UpdateOptions
from senone.progress import Progress
from senone.ubm.em import PRESELECT
from senone.ubm.inputs import Inputs, list_inputs
from senone.ubm.loading import Features, Loader
from senone.ubm.model import Ubm, as_ubm

SPEAKERS_FORMAT = Format("speaker set", version=1)
RELEVANCE = 16.0


def loader_for(ubm: Ubm, corpus: Corpus, join: Iterable[Inputs] = ()) -> Loader:
    """Makes the features that the UBM was trained on."""
    features = ubm.features or Features(FrontEnd("precomputed"))
    loader = Loader(features, corpus, [list_inputs(part) for part in join])
    wanted, found = features.front_end, loader.features.front_end
    if wanted and found and wanted.kind != found.kind:
        raise SenoneError(
            f"The UBM computes {wanted.kind.upper()} from audio, but the inputs are stored "
            "features. Give the recordings."
        )
    if loader.dimension != ubm.mixture.dimension:
        raise SenoneError(
            f"The UBM has {ubm.mixture.dimension} dimensions, but these inputs do not give as "
            "many. Give the features and joined inputs that it was trained on. Another toolkit's "
            "UBM takes audio once `senone ubm convert --config` has told it its features."
        )
    return loader


def diagonal_mixture(ubm: Ubm) -> Mixtures:
    if isinstance(ubm.mixture, FullMixture):
        raise UsageError(
            "Enrolment and verification need a diagonal UBM, and this one has full covariances. "
            "Make one with `senone ubm convert --diagonal`."
        )
    return ubm.mixture


def recording_statistics(
    ubm: Ubm, loader: Loader, corpus: Corpus, workers: Workers
) -> Iterator[tuple[str, F64]]:
    """Each recording's id and its [components, 1 + dimension] sums of posteriors times [1, x]."""
    mixture = ubm.mixture
    scorer = FullScorer.of(mixture) if isinstance(mixture, FullMixture) else None

    def gather(_: object, frames: F32) -> F64:
        if isinstance(mixture, Mixtures):
            return accumulate_dense(mixture, frames, Workers(1)).moments[:, : 1 + frames.shape[1]]
        assert scorer is not None
        rows, gaussians, weights = significant(full_posteriors(mixture, scorer, frames, PRESELECT))
        weighted = np.column_stack([weights, frames[rows] * weights[:, None].astype(np.float64)])
        return sum_rows(weighted, gaussians, mixture.gaussian_count)

    any_usable = False
    for utterance, sums in loader.map(
        gather, loader.tasks(corpus.utterances), workers, "Statistics"
    ):
        any_usable = True
        yield utterance.id, sums
    if not any_usable:
        raise NothingUsableError("No usable features.", tuple(loader.problems))


def ubm_statistics(
    ubm: Ubm | PathLike,
    inputs: Inputs,
    *,
    output: PathLike | None = None,
    join: tuple[Inputs, ...] = (),
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> tuple[dict[str, F64], tuple[Problem, ...]]:
    """Zeroth- and first-order statistics by recording, and what was left out.

    Given an `output` (`.npz` or `.ark`), they stream to it and none is returned.
    """
    if output is not None:
        check_writable(output)
        if Path(output).suffix not in (".npz", ".ark"):
            raise UsageError(f"{output}: the name must end in .npz or .ark.")
    model, corpus = as_ubm(ubm), list_inputs(inputs, utterance_list=utterance_list, channel=channel)
    loader = loader_for(model, corpus, join)
    with Workers(jobs, progress) as workers:
        entries = recording_statistics(model, loader, corpus, workers)
        if output is None:
            return dict(entries), tuple(loader.problems)
        if Path(output).suffix == ".ark":
            write_kaldi_archive(output, ((id, sums.astype(np.float32)) for id, sums in entries))
        else:
            with atomic_path(output) as partial, zipfile.ZipFile(partial, "w") as archive:
                for id, sums in entries:
                    with archive.open(f"{id}.npy", "w") as member:
                        np.save(member, sums)
    return {}, tuple(loader.problems)


@dataclass(frozen=True, eq=False)
class Speakers:
    """Models that differ from one UBM in their means alone."""

    names: tuple[str, ...]
    means: F32
    """[speakers, components, dimension]"""
    ubm: str
    """Its fingerprint"""
    problems: tuple[Problem, ...] = ()
    """The inputs that enrolment left out, with the reasons. Not saved."""

    def save(self, path: PathLike) -> None:
        SPEAKERS_FORMAT.save(path, {"names": self.names, "means": self.means, "ubm": self.ubm})

    @classmethod
    def load(cls, path: PathLike) -> "Speakers":
        state = SPEAKERS_FORMAT.load(path)
        try:
            means = state["means"].astype(np.float32)
            if means.ndim != 3 or len(means) != len(state["names"]):
                raise ValueError("its arrays differ in size")
            return cls(tuple(state["names"]), means, state["ubm"])
        except MALFORMED as error:
            raise SPEAKERS_FORMAT.damaged(path, error) from None


def adapt_speakers(
    ubm: Ubm, loader: Loader, corpus: Corpus, relevance: float, workers: Workers
) -> Speakers:
    prior = diagonal_mixture(ubm)
    if not 0 < relevance < np.inf:
        raise UsageError(f"The relevance factor must be above 0, not {relevance}.")
    options = UpdateOptions(np.zeros(prior.dimension), least_count=0)
    speaker_of = {utterance.id: utterance.speaker for utterance in corpus.utterances}
    entries = recording_statistics(ubm, loader, corpus, workers)
    means = {}
    for name, run in groupby(entries, lambda entry: speaker_of[entry[0]]):
        moments = np.zeros((prior.gaussian_count, 1 + 2 * prior.dimension))
        for _, sums in run:
            moments[:, : sums.shape[1]] += sums
        means[name] = maximum_a_posteriori(prior, relevance, moments, options, ["mean"])[0].means
    stacked = np.array(list(means.values()))
    return Speakers(tuple(means), stacked, fingerprint(prior.to_state()), tuple(loader.problems))


def enroll(
    ubm: Ubm | PathLike,
    inputs: Inputs,
    *,
    relevance: float = RELEVANCE,
    speakers: PathLike | None = None,
    join: tuple[Inputs, ...] = (),
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Speakers:
    """One model for each speaker, by relevance MAP. `speakers` has `recording speaker` lines."""
    model = as_ubm(ubm)
    corpus = list_inputs(inputs, utterance_list=utterance_list, speakers=speakers, channel=channel)
    with Workers(jobs, progress) as workers:
        return adapt_speakers(model, loader_for(model, corpus, join), corpus, relevance, workers)
