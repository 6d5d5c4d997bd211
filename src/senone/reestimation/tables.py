"""Occupancies and model counts as tables that people and spreadsheets can read."""

import math
from dataclasses import replace

import numpy as np

from senone.align.alignment import POSITION_NAMES
from senone.arrays import F64, offsets_of, sum_rows
from senone.errors import SenoneError
from senone.files import PathLike, read_text, write_text
from senone.hmm.graph import ANY
from senone.hmm.hmmset import HmmSet
from senone.model.acoustic import AcousticModel
from senone.reestimation.accumulators import ModelCounts

_OCCUPANCY_COLUMNS = ["state", "name", "occupancy", "gaussians"]


def write_occupancies(model: AcousticModel, occupancies: F64, path: PathLike) -> None:
    """A row for each tied state: its number, name and frames, then each Gaussian's frames."""
    by_state = np.split(occupancies, model.mixtures.starts[1:-1])
    rows = [
        [str(state), name, *(f"{count:.10g}" for count in (own.sum(), *own))]
        for state, (name, own) in enumerate(zip(_state_names(model.hmms), by_state, strict=True))
    ]
    _write([_OCCUPANCY_COLUMNS, *rows], path)


def write_model_counts(hmms: HmmSet, models: ModelCounts, path: PathLike) -> None:
    """A row for each model that was seen: its name, place in the word, count and tied states."""
    names = [unit.name for unit in hmms.units]
    owners, leaves = models.leaves(hmms)
    states = np.split(hmms.tying.leaf_senones[leaves], offsets_of(np.bincount(owners))[1:-1])
    rows = [["model", "position", "count", "states"]]
    for unit, context, count, own in zip(*models.models(hmms), models.counts, states, strict=True):
        left, right, position = context.tolist()
        name = f"{names[left]}-" if 0 <= left < len(names) else ""
        name += names[unit] + (f"+{names[right]}" if 0 <= right < len(names) else "")
        place = "any" if position == ANY else POSITION_NAMES[position]
        rows.append([name, place, f"{count:.6g}", *map(str, own)])
    _write(rows, path)


def _write(rows: list[list[str]], path: PathLike) -> None:
    write_text(path, "".join("\t".join(row) + "\n" for row in rows))


def _state_names(hmms: HmmSet) -> list[str]:
    """For each senone, the first unit state that uses it, like `AH[0]`."""
    names: dict[int, str] = {}
    for senone, state in zip(hmms.tying.leaf_senones.tolist(), hmms.tying.leaf_states, strict=True):
        unit = hmms.state_units[state]
        names.setdefault(senone, f"{hmms.units[unit].name}[{state - hmms.state_starts[unit]}]")
    return [names.get(senone, "unused") for senone in range(hmms.tying.senone_count)]


def with_statfile(model: AcousticModel, path: PathLike | None) -> AcousticModel:
    """The model with the occupancies of a table. Its other counts are made to agree with them."""
    if path is None:
        return model
    mixtures = replace(model.mixtures, occupancies=_read_occupancies(model, path))
    frames, unadapted = mixtures.senone_occupancies, model.unadapted
    if unadapted:
        unadapted = replace(unadapted, occupancies=frames[unadapted.owners] * unadapted.weights)
    return replace(model, hmms=_counted(model.hmms, frames), mixtures=mixtures, unadapted=unadapted)


def _counted(hmms: HmmSet, frames: F64) -> HmmSet:
    """With the transition counts that [senones] `frames` imply: each frame ends in one arc."""
    units, tying = len(hmms.units), hmms.tying
    uses = hmms.transition_counts[units:].sum(axis=1) + 1e-9
    shares = uses / np.bincount(tying.leaf_senones, uses)[tying.leaf_senones]
    leaving = (frames[tying.leaf_senones] * shares)[:, None] * hmms.transitions[units:]
    by_unit = sum_rows(leaving, hmms.state_units[tying.leaf_states], units)
    exits = by_unit[np.arange(units), np.diff(hmms.state_starts)]
    entries = exits / (1 - hmms.tee_probabilities).clip(1e-3)
    counts = np.vstack([entries[:, None] * hmms.transitions[:units], leaving])
    return replace(hmms, transition_counts=counts)


def _read_occupancies(model: AcousticModel, path: PathLike) -> F64:
    """A row without the Gaussians' columns is shared out by the weights."""
    mixtures, names = model.mixtures, _state_names(model.hmms)
    weights = np.split(mixtures.weights, mixtures.starts[1:-1])
    found: dict[int, F64] = {}
    for line, content in enumerate(read_text(path).split("\n"), 1):
        fields = [field.strip('"') for field in content.split()]
        if not fields or fields[0].startswith("#") or fields[:3] == _OCCUPANCY_COLUMNS[:3]:
            continue
        where = f"{path}, line {line}"
        try:
            state, (total, *own) = int(fields[0]), map(float, fields[2:])
            if not all(0 <= count < math.inf for count in (total, *own)):
                raise ValueError
        except ValueError:
            raise SenoneError(
                f"{where}: expected a state's number, its name and counts of 0 or more, with tabs "
                "or spaces between. Give a table that --dumpstate wrote."
            ) from None
        if state in found:
            raise SenoneError(f"{where}: state {state} is listed twice. Keep one row for each.")
        known = 0 <= state < len(names) and fields[1] == names[state].strip('"')
        if not known or len(own) not in (0, len(weights[state])):
            raise SenoneError(
                f"{where}: the model has no state {state} `{fields[1]}` of {len(own)} Gaussian(s). "
                "Give a table of this model, or of one with the same states."
            )
        if own and not math.isclose(total, sum(own), rel_tol=0.01, abs_tol=0.5 * len(own)):
            raise SenoneError(
                f"{where}: the Gaussians' counts add up to {sum(own):g}, not {total:g}. "
                "Correct them, or delete them to have the total shared out."
            )
        found[state] = np.array(own) if own else total * weights[state]
    if missing := sorted(set(range(len(names))) - found.keys()):
        raise SenoneError(
            f"{path}: lacks {len(missing)} of the model's {len(names)} states, first state "
            f"{missing[0]}. Give the whole table of this model."
        )
    return np.concatenate([found[state] for state in range(len(names))])
