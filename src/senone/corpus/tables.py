"""Files with an id at the start of each line, as Kaldi and LibriSpeech keep them."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from senone.errors import Problem, SenoneError
from senone.files import PathLike, read_text


class Row(NamedTuple):
    line: int
    value: str
    """The rest of the line, stripped; may be empty."""


@dataclass(frozen=True)
class Table:
    path: Path
    rows: dict[str, Row]
    """The first row for each id."""
    repeats: dict[str, Problem]
    """The ids that are on more than one line."""

    def where(self, id: str) -> str:
        return f"{self.path}, line {self.rows[id].line}"


def read_table(path: PathLike) -> Table:
    """Read `id value` lines. Ids are put in Unicode NFC, as those from file names are."""
    table = Table(Path(path), {}, {})
    for line, content in enumerate(read_text(path).split("\n"), 1):
        # Files joined with `cat` have byte-order marks in the middle.
        fields = content.lstrip("\ufeff").split(maxsplit=1)
        if not fields:
            continue
        id = unicodedata.normalize("NFC", fields[0])
        if id not in table.rows:
            table.rows[id] = Row(line, fields[1].rstrip() if fields[1:] else "")
        elif id not in table.repeats:
            table.repeats[id] = Problem(
                f"{path}, line {line}",
                f"the id {id!r} is also on line {table.rows[id].line}. Keep one line for each id.",
            )
    return table


def read_transcripts(path: PathLike) -> dict[str, str]:
    """Read lines of an utterance id and then its words, of which there may be none."""
    table = read_table(path)
    if table.repeats:
        raise SenoneError(str(next(iter(table.repeats.values()))))
    return {id: one_line(row.value) for id, row in table.rows.items()}


def one_line(text: str) -> str:
    """With single spaces between the words."""
    return " ".join(text.split())
