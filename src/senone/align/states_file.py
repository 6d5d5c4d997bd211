"""Per-frame states by name: a table with a row for each frame, and tabs between its columns."""

from collections.abc import Iterable
from pathlib import Path

from senone.align.alignment import POSITION_NAMES, Alignment, StateName
from senone.errors import SenoneError
from senone.files import PathLike, read_text

SUFFIX = ".states"
_COLUMNS = ("utterance", "frame", *StateName._fields)


def states_text(alignments: Iterable[Alignment]) -> str:
    lines = ["\t".join(_COLUMNS)]
    for alignment in alignments:
        text = {name: "\t".join(map(str, name)) for name in set(alignment.states)}
        named = enumerate(alignment.states)
        lines += (f"{alignment.utterance.id}\t{frame}\t{text[name]}" for frame, name in named)
    return "\n".join(lines) + "\n"


def read_states(path: PathLike) -> dict[str, list[StateName]]:
    """Each utterance's frames, from one file or from all in a folder and below it."""
    root = Path(path)
    files = sorted(root.rglob(f"[!.]*{SUFFIX}")) if root.is_dir() else [root]
    if not files:
        raise SenoneError(
            f"{path}: holds no {SUFFIX} files. Write them with `senone align --format states`."
        )
    utterances: dict[str, list[StateName]] = {}
    names: dict[str, StateName] = {}
    for file in files:
        for number, line in enumerate(read_text(file).split("\n"), 1):
            if not line.strip() or line.startswith("utterance\tframe\t"):
                continue
            try:
                utterance, frame, state = line.split("\t", 2)
                frames = utterances.setdefault(utterance, [])
                if int(frame) != len(frames):
                    raise ValueError
                frames.append(names.get(state) or names.setdefault(state, _parse(state)))
            except ValueError:
                raise SenoneError(
                    f"{file}, line {number}: expected the next frame's {', '.join(_COLUMNS)}, "
                    "with tabs between. Write the file again with `senone align --format states`."
                ) from None
    return utterances


def _parse(text: str) -> StateName:
    phone, state, left, right, position = text.strip().split("\t")
    if position not in POSITION_NAMES or int(state) < 0:
        raise ValueError
    return StateName(phone, int(state), left, right, position)
