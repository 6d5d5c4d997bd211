"""A recipe is data: the features, the shapes of the units, and a list of stages."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from senone.archive import State
from senone.arrays import F64
from senone.errors import SenoneError, UsageError
from senone.features.pipeline import Pipeline
from senone.features.settings import (
    check_keys,
    check_types,
    from_table,
    require,
    require_ranges,
    suggestion,
)
from senone.features.steps import Step
from senone.files import PathLike, read_text
from senone.hmm.topology import checked_topology, left_to_right

ALIGNING_PASSES = ("baum-welch", "viterbi", "pronunciations")
PASSES = (*ALIGNING_PASSES, "fixed", "mllt", "hlda", "fmllr")
_MOST_STATES = 200


@dataclass(frozen=True)
class Shape:
    """The topology of one unit. The first four fields are `left_to_right`'s."""

    states: int = 3
    skips: bool = False
    loop: bool = False
    tee: bool = False
    matrix: Any = None
    """Any topology, in place of the fields above."""
    transparent: bool = False

    def __post_init__(self) -> None:
        check_types(self, "Units")
        require_ranges(self, "Units", states=(1, _MOST_STATES))
        try:
            self.topology()
        except (TypeError, ValueError) as error:
            raise UsageError(f"Units: `matrix` is not a topology: {error}.") from None

    def topology(self) -> F64:
        if self.matrix is not None:
            return checked_topology(self.matrix)
        return left_to_right(self.states, skips=self.skips, loop=self.loop, tee=self.tee)


@dataclass(frozen=True)
class Stage:
    """docs/training.md describes each field."""

    name: str
    start: Literal["flat", "segments", "tree", "previous"]
    passes: Any
    hours: float | None = None
    shortest: bool = False
    speeds: Any = ()
    pauses: bool = True

    states: int | None = None
    gaussians: int | None = None
    size: float = 1.0
    initialise: Literal["split", "kmeans"] = "split"
    first_share: float = 0.0
    growing: int = 0

    steps: Any = None
    lda: int | None = None

    word_position: bool = True
    questions: Any = None
    least_leaf_frames: float = 100.0
    least_gain: float = 300.0

    beam: float = 300.0
    first_acoustic_scale: float = 1.0
    annealing: int = 0
    least_posterior: float = 1e-3
    tied_transitions: bool = False

    variance_floor: float = 0.01
    absolute_floor: bool = False
    variance_smoothing: float = 0.0
    least_gaussian_frames: float = 20.0

    if_last: Any = None

    def __post_init__(self) -> None:
        what = f"Stage `{self.name}`"
        check_types(self, what)
        require_ranges(
            self,
            what,
            hours=(1e-4, 1e6),
            states=(1, 1e6),
            gaussians=(1, 1e7),
            lda=(1, 1e6),
            size=(1e-3, 1e3),
            first_share=(0, 1),
            growing=(0, 1e4),
            least_leaf_frames=(0, 1e9),
            least_gain=(0, 1e12),
            beam=(1e-3, 1e12),
            first_acoustic_scale=(1e-4, 1),
            annealing=(0, 1e4),
            least_posterior=(0, 1),
            variance_floor=(1e-12, 1e6),
            variance_smoothing=(0, 1e6),
            least_gaussian_frames=(1, 1e9),
        )
        object.__setattr__(self, "passes", _expanded(self, what))
        if self.start != "tree" and self.passes and self.passes[0] not in ALIGNING_PASSES:
            raise UsageError(f"{what}: the first pass must align: `baum-welch` or `viterbi`.")
        if self.start != "tree" and (self.steps is not None or self.lda is not None):
            raise UsageError(f'{what}: new features need new trees. Set `start = "tree"`.')
        if self.adapts and self.changes_features:
            raise UsageError(f"{what}: `fmllr` needs settled features. Give it a stage of its own.")
        if self.adapts and self.is_first:
            raise UsageError(f"{what}: `fmllr` needs a trained model. Give it a later stage.")
        if "pronunciations" in self.passes and not self.pauses:
            raise UsageError(f"{what}: `pronunciations` learns pauses too. Set `pauses = true`.")
        if self.passes.count("pronunciations") > 1:
            raise UsageError(f"{what}: `pronunciations` may be learned only once in a stage.")
        _ = self.feature_steps
        valid = isinstance(self.speeds, list | tuple) and all(
            isinstance(speed, int | float) and 0.7 <= speed <= 1.3 for speed in self.speeds
        )
        require(self, what, "speeds", valid, "a list of numbers from 0.7 to 1.3")
        if self.speeds and self.is_first:
            raise UsageError(f"{what}: `speeds` needs a trained model. Give it a later stage.")
        if self.if_last is not None:
            self.as_last()
        if self.questions is not None:
            valid = isinstance(self.questions, list) and all(map(_is_words, self.questions))
            require(self, what, "questions", valid, 'lists of phones, like [["M", "N"], ["S"]]')

    def as_last(self) -> "Stage":
        """As it runs when its model is the result, rather than a step towards one."""
        changeable = vars(self).keys() - {"name", "start", "if_last"}
        changes = check_keys(self.if_last or {}, sorted(changeable), f"Stage `{self.name}`")
        return replace(self, **changes, if_last=None)

    @property
    def is_first(self) -> bool:
        """Whether it starts from no model."""
        return self.start in ("flat", "segments")

    @property
    def adapts(self) -> bool:
        return "fmllr" in self.passes

    @property
    def changes_features(self) -> bool:
        return bool(self.lda or self.steps is not None or {"mllt", "hlda"} & {*self.passes})

    @property
    def feature_steps(self) -> tuple[Step, ...]:
        return Pipeline.from_state({"steps": self.steps or []}).steps


def _is_words(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(word, str) for word in value)


def _expanded(stage: Stage, what: str) -> tuple[str, ...]:
    """`["viterbi", "fixed*2"]` as `("viterbi", "fixed", "fixed")`."""
    require(stage, what, "passes", _is_words(stage.passes), 'a list like ["viterbi", "fixed*2"]')
    passes: list[str] = []
    for entry in stage.passes:
        match = re.fullmatch(r"\s*(\S+?)\s*(?:\*\s*([0-9]{1,4})\s*)?", entry)
        if not match or match[1] not in PASSES:
            raise UsageError(f"{what}: unknown pass `{entry}`. {suggestion(entry, PASSES)}")
        passes += [match[1]] * int(match[2] or 1)
    return tuple(passes)


@dataclass(frozen=True)
class Recipe:
    features: Pipeline
    stages: tuple[Stage, ...]
    units: dict[str, Shape] = field(default_factory=dict)
    """By phone; `default` is for the phones that are not named."""
    cross_word: bool = True
    whole_words: bool = False
    """Each word is one unit, and `units` goes by word."""

    def __post_init__(self) -> None:
        check_types(self, "Recipe")
        names = [stage.name for stage in self.stages]
        firsts = [stage.is_first for stage in self.stages]
        if firsts[:1] != [True] or any(firsts[1:]):
            raise UsageError(
                'The first stage, and no other, must have `start = "flat"` or `"segments"`.'
            )
        if len(set(names)) < len(names):
            raise UsageError("Two stages have the same name. Give each its own.")

    def shape_of(self, unit: str) -> Shape:
        return self.units.get(unit) or self.units.get("default") or Shape()

    def until(self, name: str | None) -> "Recipe":
        names = [stage.name for stage in self.stages]
        name = names[-1] if name is None else name
        if name not in names:
            raise UsageError(f"The recipe has no stage `{name}`. Its stages: {', '.join(names)}.")
        *earlier, last = self.stages[: names.index(name) + 1]
        return replace(self, stages=(*earlier, last.as_last()))

    def sized(self, states: int | None, gaussians: int | None) -> "Recipe":
        """With these sizes for the last stage, and for earlier ones in proportion to `size`."""
        last = self.stages[-1]

        def resize(stage: Stage) -> Stage:
            share = min(stage.size / last.size, 1)
            sizes = {"states": states, "gaussians": gaussians}
            scaled: State = {k: max(round(n * share), 1) for k, n in sizes.items() if n is not None}
            return replace(stage, **scaled)

        for name, count in (("states", states), ("Gaussians", gaussians)):
            if count is not None and count < 1:
                raise UsageError(f"The number of {name} must be 1 or more, not {count}.")
        return replace(self, stages=tuple(map(resize, self.stages)))


def shipped_recipes() -> dict[str, str]:
    """The TOML text of each recipe in the package, by name."""
    files = sorted(resources.files("senone.training").joinpath("recipes").iterdir(), key=str)
    return {f.name.removesuffix(".toml"): f.read_text("utf-8") for f in files if f.is_file()}


def load_recipe(recipe: PathLike) -> Recipe:
    """A shipped recipe by name, or a TOML file."""
    shipped = shipped_recipes()
    if recipe not in shipped and not Path(recipe).suffix and not Path(recipe).exists():
        raise UsageError(
            f"No recipe is named `{recipe}`. Give a TOML file or: {', '.join(shipped)}."
        )
    text = shipped[str(recipe)] if recipe in shipped else read_text(recipe)
    try:
        return _from_table(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise SenoneError(f"{recipe}: not valid TOML: {error}. Correct that line.") from None
    except UsageError as error:
        raise SenoneError(f"{recipe}: {error}") from None


def _from_table(table: State) -> Recipe:
    known = "cross_word", "whole_words", "features", "units", "every_stage", "stages"
    check_keys(table, known, "Recipe")
    units, shared, stages = (table.get(key, {}) for key in ("units", "every_stage", "stages"))
    if not (
        isinstance(stages, list) and all(isinstance(t, dict) for t in (units, shared, *stages))
    ):
        raise UsageError("Write each stage under `[[stages]]`, and the other sections as tables.")
    return Recipe(
        Pipeline.from_state(table.get("features", {})),
        tuple(from_table(Stage, shared | s, f"Stage {i}") for i, s in enumerate(stages, 1)),
        {name: from_table(Shape, shape, f"Unit `{name}`") for name, shape in units.items()},
        table.get("cross_word", True),
        table.get("whole_words", False),
    )
