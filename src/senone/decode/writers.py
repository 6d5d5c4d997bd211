"""Hypotheses, N-best lists, CTM and lattices as files."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from senone.align.times import Clock, ctm_text
from senone.decode.hypotheses import Hypothesis
from senone.decode.lattice import NO_WORD, Lattice
from senone.decode.settings import Settings
from senone.files import PathLike, write_text

_SPECIAL_TO_HTK = re.compile(r"""^['"]|\\""")


def hypothesis_lines(hypotheses: Iterable[Hypothesis]) -> str:
    return "".join(f"{h.utterance.id} {h.text}".rstrip() + "\n" for h in hypotheses)


def nbest_lines(hypotheses: Iterable[Hypothesis]) -> str:
    rows = (
        f"{hypothesis.utterance.id}\t{rank}\t{score:.3f}\t{acoustic:.3f}\t{language:.3f}\t"
        f"{' '.join(words)}\n"
        for hypothesis in hypotheses
        for rank, (words, score, acoustic, language) in enumerate(hypothesis.alternatives, 1)
    )
    return "utterance\trank\tscore\tacoustic\tlanguage\twords\n" + "".join(rows)


def ctm_lines(hypotheses: Iterable[Hypothesis]) -> str:
    return ctm_text((h.utterance, *word) for h in hypotheses for word in h.words)


def write_slf(
    lattice: Lattice, folder: PathLike, id: str, clock: Clock, settings: Settings
) -> None:
    """Write `folder/ID.slf` in HTK's Standard Lattice Format, with the words on the links."""
    lines = [
        "VERSION=1.0",
        f"UTTERANCE={_escaped(id)}",
        f"lmscale={settings.lm_weight:g} prscale={settings.lm_weight:g} "
        f"wdpenalty={0 - settings.word_penalty:g}",
        f"N={len(lattice.frames)} L={len(lattice.links)}",
    ]
    times = clock.seconds(lattice.frames).tolist()
    lines += (f"I={node} t={time:.4f}" for node, time in enumerate(times))
    for i, link in enumerate(lattice.links.tolist()):
        source, target, word, language, pronunciation, acoustic = link
        label = "!NULL" if word == NO_WORD else _escaped(lattice.words[word])
        lines.append(
            f"J={i} S={source} E={target} W={label} "
            f"a={acoustic:.3f} l={language:.4f} r={pronunciation:.4f}"
        )
    # An id may hold anything but spaces, and must not name another folder.
    name = re.sub(r'[%/\\:*?"<>|]', lambda match: quote(match[0], safe=""), id)
    write_text(Path(folder, f"{name}.slf"), "\n".join(lines) + "\n")


def _escaped(text: str) -> str:
    return _SPECIAL_TO_HTK.sub(r"\\\g<0>", text)
