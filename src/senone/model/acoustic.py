"""The acoustic model: one immutable value, stored as one file."""

from dataclasses import dataclass, field
from typing import Self

from senone.archive import MALFORMED, Format, State
from senone.corpus.lexicon import Lexicon
from senone.errors import SenoneError
from senone.features.pipeline import Pipeline
from senone.files import PathLike
from senone.gmm.mixtures import Mixtures
from senone.hmm.hmmset import HmmSet

MODEL_FORMAT = Format("model", version=1)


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
    history: tuple[State, ...] = field(default=())
    """What each training stage reported."""

    def to_state(self) -> State:
        return {
            "pipeline": self.pipeline.to_state(),
            "hmms": self.hmms.to_state(),
            "mixtures": self.mixtures.to_state(),
            "lexicon": self.lexicon.to_state(),
            "silence": self.silence,
            "noise": self.noise,
            "pause_probability": self.pause_probability,
            "history": list(self.history),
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
            tuple(state["history"]),
        )
        if not (
            model.hmms.tying.senone_count == model.mixtures.senone_count
            and model.pipeline.dimension == model.mixtures.dimension
            and {model.silence, model.noise} <= model.hmms.index.keys()
            and 0 <= model.pause_probability <= 1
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
