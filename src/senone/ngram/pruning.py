"""Entropy pruning (Stolcke, 1998)."""

import numpy as np

from senone.arrays import F64, Bool, owners_of
from senone.errors import UsageError
from senone.files import PathLike
from senone.ngram.cache import as_model
from senone.ngram.model import START, BackoffModel, find_marker
from senone.ngram.table import NgramTable, NgramTree

_LEAST_MASS = 1e-9
"""Rounding can make one minus a sum of probabilities zero or negative."""


def prune_lm(
    model: BackoffModel | PathLike, *, threshold: float | None = None, size: int | None = None
) -> BackoffModel:
    """Remove the n-grams that matter least, and reweight the back-off to make up for them.

    Unigrams stay, and so does the prefix of any n-gram that stays. Give one of:

    Args:
        threshold: remove n-grams whose loss raises perplexity by less than this fraction.
        size: keep this many n-grams, unigrams included.
    """
    if (threshold is None) == (size is None):
        raise UsageError("Give either a threshold, such as 1e-7, or a size, but not both.")
    if threshold is not None and not threshold >= 0:
        raise UsageError(f"The threshold must be 0 or more, not {threshold}.")
    model = as_model(model)
    if size is not None and size < len(model.words):
        raise UsageError(
            f"The size must be at least the number of words, {len(model.words)}, not {size}."
        )
    tree = model.table().tree
    loss, leftover = _losses(model, tree)
    loss[tree.level(1)] = np.inf
    for order in range(tree.order, 1, -1):
        level = tree.level(order)
        np.maximum.at(loss, tree.history[level], loss[level].copy())
    if threshold is not None:
        keep = loss >= np.log1p(threshold)
    else:
        # A stable sort puts a prefix before the n-grams from which it has its loss.
        keep = np.zeros(len(loss), np.bool_)
        keep[np.argsort(-loss, kind="stable")[:size]] = True
    return _without_others(model, tree, keep, leftover)


def _losses(model: BackoffModel, tree: NgramTree) -> tuple[F64, F64]:
    """[A] the relative entropy of removing each arc alone; [S] the mass that backs off."""
    arrays, state = model.arrays, owners_of(model.arrays.first_arc)
    log_prob, backoff = arrays.log_prob.astype(float), arrays.backoff.astype(float)
    log_lower, unlisted = _lower_order(model, slice(None))
    # In a normalised model this is one minus the listed mass, but suffers less from rounding.
    leftover = np.exp(np.minimum(backoff + np.log(unlisted), 0))
    prob = np.exp(log_prob)
    new_backoff = np.log((leftover[state] + prob) / (unlisted[state] + np.exp(log_lower)))
    loss = prob * (log_prob - log_lower - new_backoff)
    loss += leftover[state] * (backoff[state] - new_backoff)
    history_prob = np.exp(_joint_log_probs(model, tree)[tree.history])
    return np.maximum(history_prob * loss, 0), leftover


def _joint_log_probs(model: BackoffModel, tree: NgramTree) -> F64:
    """[A] the log probability of each whole n-gram."""
    joint = model.arrays.log_prob.astype(float)
    if (start := find_marker(model.words, START)) is not None:
        joint[start] = joint[model.end_word]  # Sentences begin as often as they end.
    for order in range(2, tree.order + 1):
        level = tree.level(order)
        joint[level] += joint[tree.history[level]]
    return joint


def _lower_order(model: BackoffModel, arcs: slice) -> tuple[F64, F64]:
    """What the back-off state gives each arc's word (a log), and [S] all other words together."""
    arrays = model.arrays
    state, words = owners_of(arrays.first_arc)[arcs], arrays.word[arcs]
    log_lower = model.score_sequences(
        words, np.arange(len(words) + 1), arrays.backoff_state[state]
    ).astype(float)
    listed = np.bincount(state, np.exp(np.minimum(log_lower, 0)), len(arrays.backoff))
    return log_lower, np.maximum(1 - listed, _LEAST_MASS)


def _without_others(
    model: BackoffModel, tree: NgramTree, keep: Bool, leftover: F64
) -> BackoffModel:
    arrays, subtree = model.arrays, tree.subtree(keep)
    freed = np.where(keep, 0, np.exp(arrays.log_prob, dtype=float))
    leftover = leftover + np.bincount(owners_of(arrays.first_arc), freed, len(leftover))
    table = NgramTable(subtree, arrays.log_prob[keep], np.zeros(len(subtree.word), np.float32))
    pruned = BackoffModel.from_table(model.words, table)
    histories = pruned.state_ngram
    old_states = arrays.next_state[np.flatnonzero(keep)[histories]]
    # Each order's weights depend on those of the orders below.
    for order in range(2, subtree.order + 1):
        _, unlisted = _lower_order(pruned, subtree.level(order))
        states = slice(*np.searchsorted(histories, subtree.offsets[order - 2 : order]))
        pruned.arrays.backoff[states] = np.log(leftover[old_states[states]] / unlisted[states])
    return pruned
