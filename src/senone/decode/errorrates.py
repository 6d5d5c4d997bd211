"""Word, character and sentence error rates."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from senone.arrays import I64
from senone.corpus.utterance import Corpus
from senone.decode.errorcounts import ErrorCounts, Pair, align_words, count_errors
from senone.decode.errorinputs import (
    Hypotheses,
    Transcripts,
    read_hypotheses,
    read_reference,
    words_of,
)
from senone.decode.errorstatistics import bootstrap_interval, paired_p_value
from senone.errors import Problem, SenoneError
from senone.files import PathLike


@dataclass(frozen=True)
class UtteranceScore:
    id: str
    speaker: str
    alignment: tuple[Pair, ...]
    """Reference and hypothesis words; None marks an insertion or a deletion."""
    words: ErrorCounts
    characters: ErrorCounts
    """Spaces are not counted."""


@dataclass(frozen=True)
class Totals:
    """The errors of some utterances. A sentence with any error counts as one substitution."""

    words: ErrorCounts
    characters: ErrorCounts
    sentences: ErrorCounts

    @classmethod
    def of(cls, utterances: Sequence[UtteranceScore]) -> "Totals":
        return cls(
            sum((utterance.words for utterance in utterances), ErrorCounts()),
            sum((utterance.characters for utterance in utterances), ErrorCounts()),
            ErrorCounts(len(utterances), sum(each.words.errors > 0 for each in utterances)),
        )


@dataclass(frozen=True)
class Confusion:
    reference: str | None
    """None for an insertion."""
    hypothesis: str | None
    """None for a deletion."""
    count: int


@dataclass(frozen=True)
class Comparison:
    """A paired test against another system. Rates are in percent."""

    other_wer: float
    difference: float
    """This system's word error minus the other's: negative is better."""
    interval: tuple[float, float]
    """The 95% bootstrap interval of the difference."""
    p_value: float
    """Two-sided, from swapping the systems' results at random, utterance by utterance."""
    better: int
    """Utterances on which this system makes fewer errors."""
    worse: int


@dataclass(frozen=True)
class Score:
    """Rates are in percent."""

    wer: float
    cer: float
    ser: float
    wer_interval: tuple[float, float]
    """The 95% bootstrap interval."""
    totals: Totals
    comparison: Comparison | None
    speakers: Mapping[str, Totals] = field(repr=False)
    confusions: tuple[Confusion, ...] = field(repr=False)
    """Every kind of word error, the commonest first."""
    utterances: tuple[UtteranceScore, ...] = field(repr=False)
    missing: tuple[str, ...] = field(repr=False)
    """Ids with no hypothesis, whose words count as deletions."""
    warnings: tuple[str, ...]
    problems: tuple[Problem, ...]
    """What was not scored: unusable references, and hypotheses that have no reference."""


def score(
    reference: Transcripts | Corpus,
    hypotheses: Transcripts,
    *,
    against: Transcripts | None = None,
    utterance_list: PathLike | None = None,
    exact: bool = False,
    ignore_tags: bool = False,
) -> Score:
    """Compare a recogniser's output with what was said.

    Args:
        reference: a corpus or its folder, or the same forms as `hypotheses`.
        hypotheses: a file with an id and words on each line, or a mapping from id to text or words.
        against: another system's hypotheses, for a paired test.
        utterance_list: a file of the ids to score.
        exact: compare words as typed. By default case and punctuation are not errors.
        ignore_tags: leave out words such as `[noise]` and `<unk>`.
    """
    corpus = read_reference(reference, utterance_list)
    said = [words_of(utterance.text or "", exact, ignore_tags) for utterance in corpus.utterances]
    if not any(said):
        name = "The reference" if isinstance(reference, Mapping | Corpus) else reference
        raise SenoneError(f"{name}: holds no words. Put each utterance's words after its id.")

    def scored(system: Hypotheses) -> list[UtteranceScore]:
        return [
            _score_utterance(
                utterance.id,
                utterance.speaker,
                words,
                words_of(system.texts.get(utterance.id, ""), exact, ignore_tags),
            )
            for utterance, words in zip(corpus.utterances, said, strict=True)
        ]

    systems = [
        read_hypotheses(transcripts, corpus, is_selection=utterance_list is not None)
        for transcripts in ([hypotheses] if against is None else [hypotheses, against])
    ]
    utterances = scored(systems[0])
    totals = Totals.of(utterances)
    errors, lengths = _errors(utterances), np.array([len(words) for words in said], np.int64)
    return Score(
        wer=totals.words.rate or 0.0,
        cer=totals.characters.rate or 0.0,
        ser=totals.sentences.rate or 0.0,
        wer_interval=bootstrap_interval(errors, lengths),
        totals=totals,
        comparison=_compare(errors, _errors(scored(systems[1])), lengths) if systems[1:] else None,
        speakers=_by_speaker(utterances),
        confusions=_confusions(utterances),
        utterances=tuple(utterances),
        missing=systems[0].missing,
        warnings=tuple(warning for system in systems for warning in system.warnings),
        problems=sum((system.problems for system in systems), corpus.problems),
    )


def _score_utterance(id: str, speaker: str, said: list[str], heard: list[str]) -> UtteranceScore:
    alignment = tuple(align_words(said, heard))
    characters = count_errors("".join(said), "".join(heard))
    return UtteranceScore(id, speaker, alignment, ErrorCounts.of(alignment), characters)


def _errors(utterances: Sequence[UtteranceScore]) -> I64:
    return np.array([utterance.words.errors for utterance in utterances], np.int64)


def _by_speaker(utterances: Sequence[UtteranceScore]) -> dict[str, Totals]:
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker].append(utterance)
    return {speaker: Totals.of(group) for speaker, group in groups.items()}


def _confusions(utterances: Sequence[UtteranceScore]) -> tuple[Confusion, ...]:
    counts = Counter(
        pair for utterance in utterances for pair in utterance.alignment if pair[0] != pair[1]
    )
    ranked = sorted(counts, key=lambda pair: (-counts[pair], pair[0] or "", pair[1] or ""))
    return tuple(Confusion(*pair, counts[pair]) for pair in ranked)


def _compare(errors: I64, others: I64, lengths: I64) -> Comparison:
    differences = errors - others
    return Comparison(
        other_wer=float(100 * others.sum() / lengths.sum()),
        difference=float(100 * differences.sum() / lengths.sum()),
        interval=bootstrap_interval(differences, lengths),
        p_value=paired_p_value(differences),
        better=int((differences < 0).sum()),
        worse=int((differences > 0).sum()),
    )
