"""Training a UBM: the plan of passes, the loop that follows it, and resuming."""

from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from senone.archive import MALFORMED, State, fingerprint
from senone.corpus.utterance import Corpus, FeatureArray, StoredFeatures
from senone.errors import NothingUsableError, SenoneError, UsageError
from senone.estimation.ranks import Ranks
from senone.estimation.workers import Workers
from senone.features.featureset import FrameSpool
from senone.features.formats import map_numpy
from senone.features.settings import from_table
from senone.files import PathLike, check_writable
from senone.gmm.dense import spans
from senone.gmm.device import Device
from senone.gmm.full import FullMixture, Mixture, diagonal_of
from senone.gmm.growth import split
from senone.progress import Progress
from senone.ubm.em import Em, Settings
from senone.ubm.inputs import Inputs, list_inputs
from senone.ubm.loading import Features, Loader
from senone.ubm.model import UBM_FORMAT, Ubm, as_ubm
from senone.ubm.speakers import loader_for

FIXED_SIZE_GAIN = 0.01
_FRAMES_PER_PIECE = 1 << 15


class Stage(NamedTuple):
    """Passes at one size and kind. After `least`, a gain below `gain` ends it."""

    components: int
    full: bool
    most: int
    least: int = 2
    gain: float | None = None

    def converged(self, ubm: Ubm) -> bool:
        passes = [p for p in ubm.history if (p.components, p.full) == self[:2]]
        if self.gain is None or len(passes) < max(self.least, 2) or passes[-2].reseeded:
            return False
        return abs(passes[-1].log_likelihood - passes[-2].log_likelihood) < self.gain

    def is_done(self, ubm: Ubm) -> bool:
        made = sum((p.components, p.full) == self[:2] for p in ubm.history)
        return made >= self.most or self.converged(ubm)


def plan(components: int, settings: Settings, start: Mixture | None) -> list[Stage]:
    gain, counts = settings.llk_gain, settings.iterations
    full = [Stage(components, True, settings.full_iterations, gain=gain)]
    have = start.gaussian_count if start else 0
    if have > components or (isinstance(start, FullMixture) and have < components):
        raise UsageError(
            f"The starting model has {have} components and cannot be given {components}: "
            "only a diagonal model grows, and none shrinks. Leave the number out."
        )
    if have == components and (settings.full or isinstance(start, FullMixture)):
        return full
    if have == components or (not start and settings.init == "subsets"):
        gain = FIXED_SIZE_GAIN if gain is None else gain
        stages = [Stage(components, False, settings.iteration_max, settings.iteration_min, gain)]
    else:
        sizes = [min(2**i, components) for i in range((components - 1).bit_length() + 1)]
        stages = [
            Stage(size, False, counts[min(i, len(counts) - 1)], gain=gain)
            for i, size in enumerate(sizes)
            if size > have
        ]
    return stages + full * settings.full


class Checkpoint:
    """The model after the latest pass: a UBM file that also says which run it belongs to."""

    def __init__(self, path: Path, run: State, em: Em) -> None:
        self._path, self._em = path, em
        self._run = fingerprint(run | {"frames": em.count})
        # Unlike a checksum of the frames, these do not depend on the number of ranks.
        self._data = np.array([em.mean, em.variance])

    def save(self, ubm: Ubm, stage: int) -> None:
        if self._em.ranks.is_first:
            progress = {"run": self._run, "data": self._data, "stage": stage}
            UBM_FORMAT.save(self._path, ubm.to_state() | progress)

    def load(self) -> tuple[Ubm, int] | None:
        ranks = self._em.ranks
        return ranks.gather(self._read() if ranks.is_first else None)[0]

    def _read(self) -> tuple[Ubm, int] | None:
        if not self._path.exists():
            return None
        note = self._em.workers.progress.note
        with suppress(SenoneError, *MALFORMED):
            state = UBM_FORMAT.load(self._path)
            slack = 1e-9 * np.sqrt(self._em.variance)
            if state["run"] == self._run and np.allclose(state["data"], self._data, 1e-9, slack):
                note(f"Resuming from {self._path}, after pass {len(state['history'])}.")
                return Ubm.from_state(state), int(state["stage"])
        note(f"{self._path} is damaged, or from other data or settings. Starting afresh.")
        return None


def follow(
    em: Em, ubm: Ubm, stages: list[Stage], checkpoint: Checkpoint | None = None, first: int = 0
) -> Ubm:
    """Make the passes that `ubm.history` still lacks, from stage `first` on."""
    for number, stage in enumerate(stages[first:], first):
        if ubm.mixture.gaussian_count < stage.components:
            grown = split(diagonal_of(ubm.mixture), np.array([stage.components]))
            ubm = replace(ubm, mixture=grown)
        if stage.full and not isinstance(ubm.mixture, FullMixture):
            ubm = replace(ubm, mixture=FullMixture.from_diagonal(ubm.mixture))
        while not stage.is_done(ubm):
            mixture, made = em.step(ubm.mixture)
            ubm = replace(ubm, mixture=mixture, history=(*ubm.history, made))
            if checkpoint:
                checkpoint.save(ubm, number)
            em.workers.progress.note(
                f"Pass {len(ubm.history)}: {made.components} {'full' if made.full else 'diagonal'}"
                f", log-likelihood {made.log_likelihood:.4f} per frame, {made.floored} floored"
                f", {made.reseeded} re-seeded"
            )
    return ubm


def train_ubm(
    inputs: Inputs,
    components: int | None = None,
    *,
    output: PathLike | None = None,
    start: Ubm | PathLike | None = None,
    do_init: bool | None = None,
    features: Features | None = None,
    join: tuple[Inputs, ...] = (),
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    save_partial: bool = True,
    memory_gb: float = 1.0,
    device: str | None = None,
    jobs: int | None = None,
    ranks: Ranks | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Ubm:
    """Train a UBM, or carry on from `start`. `options` are the fields of `Settings`.

    Given an `output` file, the model is saved there, and with `save_partial` a killed run resumes.
    Frames beyond `memory_gb` stream from a temporary file. `do_init=True` keeps only the size and
    features of `start`. See the model's `problems` for what was left out.
    """
    settings, ranks = from_table(Settings, options, "UBM training"), ranks or Ranks()
    given = None if start is None else as_ubm(start)
    if components is None and given:
        components = given.mixture.gaussian_count
    if not isinstance(components, int | np.integer) or components < 1:
        raise UsageError("Give the number of components, 1 or more, or a model to start from.")
    if do_init is False and not given:
        raise UsageError("`do_init=False` needs a model to `start` from.")
    initial = given.mixture if given and not do_init else None
    stages = plan(int(components), settings, initial)
    if output is not None and ranks.is_first:
        check_writable(output)
    engine = Device(device, ranks.local_rank) if device else None
    corpus = list_inputs(inputs, utterance_list=utterance_list, channel=channel)
    if given:
        loader = loader_for(replace(given, features=features or given.features), corpus, join)
    else:
        loader = Loader(features or Features(), corpus, [list_inputs(part) for part in join])
    if not (join or loader.features.steps) and loader.features.vad in ("none", "stored"):
        corpus = _in_pieces(corpus)

    spool = FrameSpool(loader.dimension, int(memory_gb * 2**30))
    with Workers(jobs or ranks.cores, ranks.progress(progress)) as workers, closing(spool):
        listed, tasks = len(loader.problems), loader.tasks(corpus.utterances)
        mine = ranks.share(tasks, [len(task) for task in tasks])
        for _, frames in loader.map(lambda _, frames: frames, mine, workers, "Features"):
            spool.append(frames)
        met = [problem for part in ranks.gather(loader.problems[listed:]) for problem in part]
        problems = (*loader.problems[:listed], *met)
        if not ranks.sum(len(spool)):
            raise NothingUsableError("No usable features.", problems)
        em = Em(spool, int(components), settings, workers, ranks, engine)
        workers.progress.note(f"{em.count:,} frames of {loader.dimension} dimensions")
        partial, checkpoint = Path(f"{output}.partial"), None
        if output is not None and save_partial:
            run = {"settings": asdict(settings), "features": loader.features.to_state()}
            run |= {"stages": {"all": stages}, "start": initial.to_state() if initial else {}}
            checkpoint = Checkpoint(partial, run, em)
        resumed = checkpoint and checkpoint.load()
        if not (resumed or initial):
            initial = em.single() if settings.init == "split" else em.from_subsets(int(components))
        ubm, first = resumed or (Ubm(initial or em.single(), loader.features), 0)
        ubm = replace(follow(em, ubm, stages, checkpoint, first), problems=problems)
    if output is not None and ranks.is_first:
        ubm.save(output)
        partial.unlink(missing_ok=True)
    return ubm


def _in_pieces(corpus: Corpus) -> Corpus:
    """A lone array as many, so that ranks share it and none holds it whole."""
    if len(corpus.utterances) > 1:
        return corpus
    whole = corpus.utterances[0]
    if isinstance(whole.source, StoredFeatures) and whole.source.kind == "numpy":
        array = map_numpy(whole.source.path)
    elif isinstance(whole.source, FeatureArray):
        array = whole.source.frames
    else:
        return corpus
    if array.ndim != 2 or len(array) <= _FRAMES_PER_PIECE:
        return corpus
    pieces = (
        replace(whole, id=f"{whole.origin}[{s.start}:{s.stop}]", source=FeatureArray(array[s]))
        for s in spans(len(array), _FRAMES_PER_PIECE)
    )
    return Corpus(tuple(pieces), corpus.problems)
