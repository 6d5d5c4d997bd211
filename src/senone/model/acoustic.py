"""The acoustic model: one immutable value, stored as one file."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from senone.archive import MALFORMED, Format, State
from senone.arrays import F32, Bool
from senone.corpus.lexicon import Lexicon
from senone.errors import SenoneError
from senone.features.pipeline import Pipeline
from senone.files import PathLike
from senone.gmm.mixtures import Mixtures
from senone.hmm.hmmset import HmmSet

MODEL_FORMAT = Format("model", version=1)


@dataclass(frozen=True, eq=False)
class ParameterSet:
    """Mixtures for one kind of speaker or channel, on a model's states."""

    name: str
    mixtures: Mixtures
    unadapted: Mixtures | None = None

    def to_state(self) -> State:
        unadapted = self.unadapted and self.unadapted.to_state()
        return {"name": self.name, "mixtures": self.mixtures.to_state(), "unadapted": unadapted}

    @classmethod
    def from_state(cls, state: State) -> Self:
        unadapted = state["unadapted"] and Mixtures.from_state(state["unadapted"])
        return cls(str(state["name"]), Mixtures.from_state(state["mixtures"]), unadapted)


@dataclass(frozen=True, eq=False)
class AcousticModel:
    pipeline: Pipeline
    hmms: HmmSet
    mixtures: Mixtures
    lexicon: Lexicon
    silence: str
    """The unit that may stand before, between and after words."""
    noise: str
    """The unit for words that the lexicon lacks."""
    pause_probability: float = 0.5
    """The chance of silence between two words."""
    word_pauses: F32 = field(default_factory=lambda: np.empty(0, np.float32))
    """The same after each word of the lexicon, where it was learned. Later words have none."""
    word_uses: F32 = field(default_factory=lambda: np.empty(0, np.float32))
    """How often each of those words was spoken in training."""
    unadapted: Mixtures | None = None
    """If set, `mixtures` are for features adapted to the speaker, and these for the first pass."""
    history: tuple[State, ...] = field(default=())
    """What each training stage reported."""
    parameter_sets: tuple[ParameterSet, ...] = ()
    """If there are any, each speaker gets the likeliest. The model's own are the first's."""

    def with_set(self, chosen: ParameterSet) -> Self:
        return replace(
            self, mixtures=chosen.mixtures, unadapted=chosen.unadapted, parameter_sets=()
        )

    @property
    def first_pass(self) -> Mixtures:
        """The mixtures for the pipeline's own output."""
        return self.unadapted or self.mixtures

    @property
    def speech_senones(self) -> Bool:
        """[senones], false for those of silence and spoken noise"""
        speech = np.ones(self.mixtures.senone_count, np.bool_)
        for filler in (self.silence, self.noise):
            speech[self.hmms.senones_of(self.hmms.index[filler])] = False
        return speech

    def to_state(self) -> State:
        return {
            "pipeline": self.pipeline.to_state(),
            "hmms": self.hmms.to_state(),
            "mixtures": self.mixtures.to_state(),
            "lexicon": self.lexicon.to_state(),
            "silence": self.silence,
            "noise": self.noise,
            "pause_probability": self.pause_probability,
            "word_pauses": self.word_pauses,
            "word_uses": self.word_uses,
            "unadapted": self.unadapted and self.unadapted.to_state(),
            "history": list(self.history),
            "parameter_sets": [one.to_state() for one in self.parameter_sets],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(
            Pipeline.from_state(state["pipeline"]),
            HmmSet.from_state(state["hmms"]),
            Mixtures.from_state(state["mixtures"]),
            Lexicon.from_state(state["lexicon"]),
            state["silence"],
            state["noise"],
            float(state["pause_probability"]),
            state["word_pauses"].astype(np.float32).ravel(),
            state["word_uses"].astype(np.float32).ravel(),
            state["unadapted"] and Mixtures.from_state(state["unadapted"]),
            tuple(state["history"]),
            tuple(map(ParameterSet.from_state, state.get("parameter_sets", ()))),
        )
        shape = model.hmms.tying.senone_count, model.pipeline.dimension
        pauses = np.append(model.word_pauses, model.pause_probability)
        variants = [model, *map(model.with_set, model.parameter_sets)]
        mixtures = [m for one in variants for m in (one.mixtures, one.first_pass)]
        if not (
            all((m.senone_count, m.dimension) == shape for m in mixtures)
            and {model.silence, model.noise} <= model.hmms.index.keys()
            and ((pauses >= 0) & (pauses <= 1)).all()
        ):
            raise ValueError("its parts do not fit each other")
        return model


def save_model(model: AcousticModel, path: PathLike) -> None:
    MODEL_FORMAT.save(path, model.to_state())


def load_model(path: PathLike) -> AcousticModel:
    state = MODEL_FORMAT.load(path)
    try:
        return AcousticModel.from_state(state)
    except (*MALFORMED, SenoneError) as error:
        raise MODEL_FORMAT.damaged(path, error) from None
