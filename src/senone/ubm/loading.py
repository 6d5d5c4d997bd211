"""How a UBM's frames are made from recordings, a few recordings at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import Literal, Self, TypeVar

import numpy as np

from senone.archive import State
from senone.arrays import F32, Bool
from senone.corpus.utterance import Corpus, FeatureArray, StoredFeatures, Utterance
from senone.errors import Problem, SenoneError, UsageError
from senone.estimation.workers import Workers
from senone.features.extract import extract, resolve_front_end
from senone.features.featureset import FeatureSet
from senone.features.formats import read_features
from senone.features.frontend import FrontEnd
from senone.features.pipeline import Pipeline, apply_steps
from senone.features.settings import check_keys, from_table, from_toml
from senone.features.sidekit_files import STREAMS, SidekitShow, read_voice_labels
from senone.features.steps import Deltas, Normalise, SlidingNormalise, Step
from senone.features.voice import EnergyDetector
from senone.files import PathLike
from senone.gmm.dense import spans

Result = TypeVar("Result")

_AUDIO_FRONT_END = FrontEnd(cepstra=20, c0=False, energy=True, filters=30)
_RECORDINGS_PER_TASK = 4


@dataclass(frozen=True)
class Features:
    """The features of a UBM. What is None is chosen by the kind of input.

    Audio gets 20 MFCCs with energy, sliding mean normalisation, two orders of deltas and voice
    detection by energy. Stored features are taken as they are, with SIDEKIT's voice labels.
    """

    front_end: FrontEnd | None = None
    normalise: Literal["none", "utterance", "speaker", "sliding"] | None = None
    variance: bool = False
    deltas: int | None = None
    steps: tuple[Step, ...] | None = None
    """Run before `normalise` and `deltas`, which then default to none."""
    vad: EnergyDetector | Literal["none", "energy", "stored"] | None = None
    """Pauses are found before the steps and dropped after them."""
    streams: tuple[str, ...] = ()
    """Which of a SIDEKIT file's to join"""

    def __post_init__(self) -> None:
        if self.normalise not in (None, "none", "utterance", "speaker", "sliding"):
            raise UsageError("`normalise` must be none, utterance, speaker or sliding.")
        if not (isinstance(self.vad, EnergyDetector | None) or self.vad in _VAD_NAMES):
            raise UsageError(f"`vad` must be {', '.join(_VAD_NAMES)} or a detector's settings.")
        if not all(stream in STREAMS for stream in self.streams):
            raise UsageError(f"`streams` must be a list of some of: {', '.join(STREAMS)}.")

    def resolved(self, utterances: Sequence[Utterance]) -> "Features":
        """With nothing left to choose: a whole front end, all steps in `steps`, and `vad`."""
        utterances = [self._with_streams(utterance) for utterance in utterances]
        front_end = resolve_front_end(self.front_end or _AUDIO_FRONT_END, utterances)
        is_audio = front_end.kind != "precomputed"
        usual = is_audio and self.steps is None
        steps = list(self.steps or ())
        normalise = self.normalise or ("sliding" if usual else "none")
        if normalise == "sliding":
            steps.append(SlidingNormalise(variance=self.variance))
        elif normalise != "none":
            steps.append(Normalise(normalise, self.variance))
        elif self.variance:
            raise UsageError("Scaling to unit variance needs a normalisation. Choose one.")
        if deltas := (2 * usual if self.deltas is None else self.deltas):
            steps.append(Deltas(deltas))
        vad = self.vad or (("energy" if front_end.energy else "none") if is_audio else "stored")
        if vad == "energy":
            if is_audio and not front_end.energy:
                raise UsageError("Voice detection needs a front end with `energy = true`.")
            vad = EnergyDetector(column=-1 if front_end.style == "htk" else 0)
        if isinstance(vad, EnergyDetector):
            vad.check_dimension(front_end.dimension)
        return Features(front_end, steps=tuple(steps), vad=vad, streams=self.streams)

    def to_state(self) -> State:
        """Of the front end, steps, voice detection and streams."""
        state = Pipeline(self.front_end or FrontEnd(), self.steps or ()).to_state()
        vad = asdict(self.vad) if isinstance(self.vad, EnergyDetector) else self.vad
        left_open = {"front_end": self.front_end is None, "steps": self.steps is None}
        state = {key: value for key, value in state.items() if not left_open[key]}
        return state | {"vad": vad, "streams": list(self.streams)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        table = check_keys(state, ("front_end", "steps", "vad", "streams"), "Features")
        pipeline = Pipeline.from_state({k: table[k] for k in ("front_end", "steps") if k in table})
        vad, streams = table.get("vad"), table.get("streams", [])
        return cls(
            pipeline.front_end if "front_end" in table else None,
            steps=pipeline.steps if "steps" in table else None,
            vad=from_table(EnergyDetector, vad, "`vad`") if isinstance(vad, dict) else vad,
            streams=tuple(streams) if isinstance(streams, list) else (streams,),
        )

    @classmethod
    def from_toml(cls, path: PathLike) -> Self:
        return from_toml(path, cls.from_state)

    def _with_streams(self, utterance: Utterance) -> Utterance:
        if not isinstance(utterance.source, SidekitShow):
            return utterance
        return replace(utterance, source=replace(utterance.source, streams=self.streams))


_VAD_NAMES = ("none", "energy", "stored")


class Loader:
    """Makes frames with resolved `features`, and keeps the `problems` that it meets.

    Each of `joined` holds further stored columns for the same ids, added before the steps.
    """

    def __init__(self, features: Features, corpus: Corpus, joined: Sequence[Corpus] = ()) -> None:
        self.features = features.resolved(corpus.utterances)
        self.problems = [problem for part in (corpus, *joined) for problem in part.problems]
        self._front_end = self.features.front_end or FrontEnd()
        self._steps = self.features.steps or ()
        self._joined = [
            (
                {utterance.id: utterance.source for utterance in part.utterances},
                resolve_front_end(FrontEnd("precomputed"), part.utterances).dimension,
            )
            for part in joined
        ]
        self.dimension = self._front_end.dimension + sum(width for _, width in self._joined)
        for step in self._steps:
            self.dimension = step.output_dimension(self.dimension)

    def tasks(self, utterances: Sequence[Utterance]) -> list[Sequence[Utterance]]:
        """Runs that can be loaded apart: whole speakers, if a step needs their statistics."""
        if any(isinstance(step, Normalise) and step.per == "speaker" for step in self._steps):
            return [list(run) for _, run in groupby(utterances, attrgetter("speaker"))]
        return [utterances[span] for span in spans(len(utterances), _RECORDINGS_PER_TASK)]

    def map(
        self,
        function: Callable[[Utterance, F32], Result],
        tasks: Sequence[Sequence[Utterance]],
        workers: Workers,
        label: str,
    ) -> Iterator[tuple[Utterance, Result]]:
        """Each usable recording, in order, with `function` of it and its speech frames."""

        def work(task: Sequence[Utterance]) -> tuple[list[tuple[Utterance, Result]], list[Problem]]:
            loaded, problems = self._load(task)
            return [(utterance, function(utterance, x)) for utterance, x in loaded], problems

        for results, problems in workers.map(work, tasks, label):
            self.problems += problems
            yield from results

    def _load(self, task: Sequence[Utterance]) -> tuple[list[tuple[Utterance, F32]], list[Problem]]:
        alone = Workers(1)
        task = [self.features._with_streams(utterance) for utterance in task]
        base, problems = extract(task, self._front_end, alone, cache=False)
        kept, masks, columns = [], [], []
        for index, (utterance, frames) in enumerate(zip(base.utterances, base, strict=True)):
            try:
                mask, further = self._speech(utterance, frames), self._further(utterance, frames)
            except SenoneError as error:
                problems.append(utterance.problem(error))
                continue
            kept.append(index)
            masks.append(mask)
            columns.append(further)
        if not kept:
            return [], problems
        usable: FeatureSet = base if len(kept) == len(base) else base.select(kept)
        if self._joined:
            usable = usable.with_frames(np.hstack([usable.frames, np.block(columns)]))
        final = apply_steps(usable, self._steps, alone)
        speech = [x if mask is None else x[mask] for x, mask in zip(final, masks, strict=True)]
        return list(zip(final.utterances, speech, strict=True)), problems

    def _speech(self, utterance: Utterance, frames: F32) -> Bool | None:
        vad, mask = self.features.vad, None
        if isinstance(vad, EnergyDetector):
            mask = vad.speech(frames)
        elif vad == "stored" and isinstance(utterance.source, SidekitShow):
            mask = read_voice_labels(utterance.source)
        if mask is not None and len(mask) != len(frames):
            raise SenoneError(f"{len(mask)} voice labels for {len(frames)} frames. Make it again.")
        if mask is not None and not mask.any():
            raise SenoneError("no speech was detected. Remove it, or change `vad`.")
        return mask

    def _further(self, utterance: Utterance, frames: F32) -> list[F32]:
        parts = []
        for sources, width in self._joined:
            source = sources.get(utterance.id)
            if not isinstance(source, StoredFeatures | FeatureArray):
                raise SenoneError("a joined input has no stored features with this id. Add them.")
            parts.append(read_features(source).frames)
            if parts[-1].shape != (len(frames), width):
                raise SenoneError(
                    f"its joined features have the shape {parts[-1].shape}, not "
                    f"{(len(frames), width)}. Make all streams with the same framing."
                )
        return parts
