"""The model after the latest finished stage, kept so that a killed run can resume."""

from dataclasses import asdict
from pathlib import Path

from senone.archive import MALFORMED, Format, fingerprint
from senone.errors import SenoneError
from senone.estimation.ranks import Ranks
from senone.model.acoustic import AcousticModel
from senone.progress import Progress
from senone.training.data import TrainingData
from senone.training.recipe import Stage

CHECKPOINT_FORMAT = Format("checkpoint", version=1)


def checkpoint_path(model_path: Path) -> Path:
    return model_path.with_name(f"{model_path.name}.checkpoint")


class Checkpoint:
    """Valid only for the same features, words and untrained model, and the same stages so far."""

    def __init__(
        self,
        path: Path,
        untrained: AcousticModel,
        data: TrainingData,
        stages: tuple[Stage, ...],
        ranks: Ranks,
    ) -> None:
        self._path, self._ranks = path, ranks
        inputs = fingerprint(
            {
                "model": untrained.to_state(),
                "features": [data.base.frames, data.base.offsets, data.base.speakers],
                "ids": [utterance.id for utterance in data.base.utterances],
                "words": [" ".join(token.word for token in row) for row in data.tokens],
            }
        )
        everyones = ranks.gather(inputs)
        self._keys = [
            fingerprint({"inputs": everyones, "stages": list(map(asdict, stages[:count]))})
            for count in range(1, len(stages) + 1)
        ]

    def save(self, model: AcousticModel) -> None:
        key = self._keys[len(model.history) - 1]
        if self._ranks.is_first:
            CHECKPOINT_FORMAT.save(self._path, {"key": key, "model": model.to_state()})

    def load(self, progress: Progress) -> AcousticModel | None:
        """The first rank reads it for all, so that they cannot disagree."""
        model = self._read(progress) if self._ranks.is_first else None
        return self._ranks.gather(model)[0]

    def _read(self, progress: Progress) -> AcousticModel | None:
        if not self._path.exists():
            return None
        try:
            state = CHECKPOINT_FORMAT.load(self._path)
            model = AcousticModel.from_state(state["model"]) if state["key"] in self._keys else None
        except (*MALFORMED, SenoneError):
            progress.note(f"{self._path} cannot be read, so training starts afresh.")
            return None
        if model is None:
            progress.note(f"{self._path} is of other data or settings, so training starts afresh.")
        else:
            progress.note(f"Resuming after stage {model.history[-1]['stage']} from {self._path}.")
        return model
