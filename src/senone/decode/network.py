"""Everything that a search reads but the acoustics, as plain arrays."""

from typing import NamedTuple

import numpy as np

from senone.arrays import F32, I32, Array, Bool, owners_of
from senone.decode.contexts import Spellings, spell
from senone.decode.lookahead import Forest, grow_forest
from senone.decode.prospects import Loop, Probes, loop_of, probes_of
from senone.decode.words import Words
from senone.hmm.hmmset import HmmSet
from senone.ngram.model import LOG_ZERO, BackoffArrays, BackoffModel

CHAIN = 3
"""HMMs of this many states, each with only a loop and a step, take a quicker path."""

LEAF = np.dtype([("stay", np.float32), ("step", np.float32)])

ENTRY = np.dtype(
    [
        ("word", np.int32),  # in the vocabulary; -1 for the three below
        ("guide_word", np.int32),
        ("judge_word", np.int32),
        ("log_weight", np.float32),
        ("pause", np.float32),  # the log-probability of silence after it
        ("no_pause", np.float32),
    ]
)

_FIRST_PAUSE_PROBABILITY = 0.5


class Topologies(NamedTuple):
    leaves: Array
    """[leaves] of LEAF"""
    chains: I32
    """[HMMs, CHAIN], the leaves of each plain chain; -1 for any other HMM"""
    hmm_leaves: I32
    leaf_units: I32
    unit_sizes: I32
    log_transitions: F32
    """As in `HmmSet`"""


class Network(NamedTuple):
    """The guide is the language model whose trees are searched. The judge scores each word once
    it is known. They are the same model, unless a big one is applied on the fly.
    """

    spellings: Spellings
    topologies: Topologies
    loop: Loop
    probes: Probes
    forest: Forest
    guide: BackoffArrays
    judge: BackoffArrays
    guide_start: int
    judge_start: int
    entries: Array
    """[pronunciations] of ENTRY. The last three are silence, the utterance's start and its end."""
    silence_hmm: int
    silence_class: int
    """-1 if silence is transparent"""


def build_network(
    words: Words, guide: BackoffModel, judge: BackoffModel, judge_ids: Array
) -> Network:
    """`judge_ids` gives each word of the guide its id in the judge."""
    hmms, vocabulary = words.model.hmms, words.vocabulary
    table = vocabulary.table
    spellings = spell(hmms, table)
    silence = table.word_starts[vocabulary.silence_word]
    owners = owners_of(table.word_starts)[:silence]

    entries = np.zeros(silence + 3, ENTRY)
    entries["word"] = np.append(owners, [-1, -1, -1])
    entries["guide_word"] = np.append(words.ids[owners], [-1, -1, guide.end_word])
    entries["judge_word"] = np.append(judge_ids[words.ids[owners]], [-1, -1, judge.end_word])
    entries["log_weight"][:silence] = table.log_weights[:silence]
    pauses = np.append(vocabulary.pause_probabilities[owners], [0, _FIRST_PAUSE_PROBABILITY, 0])
    with np.errstate(divide="ignore"):
        entries["pause"] = np.log(pauses).clip(LOG_ZERO)
        entries["no_pause"] = np.log1p(-pauses).clip(LOG_ZERO)

    pause = spellings.pronunciations[silence]
    # Should its trees ask about context, silence takes the form that it has at the edges.
    first, stop = spellings.variant_starts[pause["tail"] + spellings.edge :][:2]
    forms = spellings.variants[first:stop]
    transparent = hmms.units[hmms.index[words.model.silence]].transparent
    loop = loop_of(hmms, spellings)
    return Network(
        spellings,
        _topologies(hmms, spellings.leaves),
        loop,
        probes_of(hmms, spellings, loop),
        grow_forest(guide.arrays, spellings, words.ids[owners], table.log_weights),
        guide.arrays,
        judge.arrays,
        guide.start_state,
        judge.start_state,
        entries,
        int(forms[spellings.groups[forms[:, 1], spellings.edge].argmax(), 0]),
        -1 if transparent else int(pause["first"]),
    )


def _topologies(hmms: HmmSet, hmm_leaves: I32) -> Topologies:
    tying, sizes = hmms.tying, np.diff(hmms.state_starts)
    units = hmms.state_units[tying.leaf_states]
    rows = len(hmms.units) + np.arange(len(units))
    states = tying.leaf_states - hmms.state_starts[units]
    leaves = np.zeros(len(units), LEAF)
    leaves["stay"] = hmms.log_transitions[rows, states]
    leaves["step"] = hmms.log_transitions[rows, states + 1]

    arcs = np.count_nonzero(hmms.transitions, axis=1)
    plain: Bool = (
        (arcs[rows] == (leaves["stay"] > -np.inf).astype(int) + (leaves["step"] > -np.inf))
        & (sizes[units] == CHAIN)
        & (hmms.transitions[units, 0] == 1)
        & (arcs[units] == 1)
    )
    padded = np.pad(hmm_leaves, ((0, 0), (0, CHAIN)), constant_values=-1)
    is_chain = plain[padded[:, :CHAIN]].all(axis=1) & (np.sum(padded >= 0, axis=1) == CHAIN)
    return Topologies(
        leaves,
        np.where(is_chain[:, None], padded[:, :CHAIN], -1).astype(np.int32),
        hmm_leaves,
        units.astype(np.int32),
        sizes.astype(np.int32),
        hmms.log_transitions.astype(np.float32),
    )
