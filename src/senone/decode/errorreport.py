"""A `Score` for people, and for programs."""

from dataclasses import asdict
from typing import Any

from senone.decode.errorcounts import ErrorCounts
from senone.decode.errorrates import Comparison, Confusion, Score, Totals

_SIGNIFICANCE = 0.05


def as_dict(score: Score, top: int = 10) -> dict[str, Any]:
    """JSON values, with the `top` confusions of each kind. Rates are in percent."""
    return {
        **_totals_as_dict(score.totals),
        "wer_interval": list(score.wer_interval),
        "comparison": score.comparison and asdict(score.comparison),
        "speakers": {name: _totals_as_dict(totals) for name, totals in score.speakers.items()},
        "confusions": {
            kind: [asdict(confusion) for confusion in confusions]
            for kind, confusions in _commonest(score, top).items()
        },
        "missing": list(score.missing),
        "problems": [str(problem) for problem in score.problems],
    }


def as_text(score: Score, top: int = 10) -> str:
    """The totals, then any comparison, the speakers, and the `top` confusions of each kind."""
    low, high = score.wer_interval
    sentences = score.totals.sentences
    lines = [
        f"WER {score.wer:6.2f}%  {_breakdown(score.totals.words, 'words')}",
        f"CER {score.cer:6.2f}%  {_breakdown(score.totals.characters, 'characters')}",
        f"SER {score.ser:6.2f}%  {sentences.errors} of {sentences.length} sentences",
    ]
    if sentences.length > 1:
        lines.append(f"95% interval of WER: {low:.2f}% to {high:.2f}%")
    if score.comparison:
        lines += ["", *_comparison_lines(score.comparison)]
    if len(score.speakers) > 1:
        lines += ["", *_speaker_lines(score)]
    for kind, confusions in _commonest(score, top).items():
        if confusions:
            lines += ["", f"Commonest {kind}"]
            lines += [
                f"{each.count:6}  {' -> '.join(filter(None, [each.reference, each.hypothesis]))}"
                for each in confusions
            ]
    return "\n".join(lines)


def _totals_as_dict(totals: Totals) -> dict[str, Any]:
    words = totals.words
    return {
        "wer": words.rate,
        "cer": totals.characters.rate,
        "ser": totals.sentences.rate,
        "words": words.length,
        "errors": words.errors,
        "substitutions": words.substitutions,
        "deletions": words.deletions,
        "insertions": words.insertions,
        "characters": totals.characters.length,
        "character_errors": totals.characters.errors,
        "sentences": totals.sentences.length,
        "sentence_errors": totals.sentences.errors,
    }


def _commonest(score: Score, top: int) -> dict[str, list[Confusion]]:
    confusions = score.confusions
    return {
        "substitutions": [each for each in confusions if each.reference and each.hypothesis][:top],
        "deletions": [each for each in confusions if each.hypothesis is None][:top],
        "insertions": [each for each in confusions if each.reference is None][:top],
    }


def _breakdown(counts: ErrorCounts, unit: str) -> str:
    return (
        f"{counts.errors} in {counts.length} {unit}: {counts.substitutions} substituted, "
        f"{counts.deletions} deleted, {counts.insertions} inserted"
    )


def _comparison_lines(comparison: Comparison) -> list[str]:
    low, high = comparison.interval
    if comparison.p_value >= _SIGNIFICANCE:
        verdict = "The difference may be chance"
    else:
        verdict = f"This system is {'better' if comparison.difference < 0 else 'worse'}"
    return [
        f"Other system: WER {comparison.other_wer:.2f}%",
        f"Difference: {comparison.difference:+.2f} points, 95% interval {low:+.2f} to {high:+.2f}",
        f"Fewer errors on {comparison.better} utterances, more on {comparison.worse}",
        f"{verdict} (p = {comparison.p_value:.4f})",
    ]


def _speaker_lines(score: Score) -> list[str]:
    rows = [["Speaker", "Sentences", "Words", "Sub", "Del", "Ins", "WER", "CER", "SER"]]
    for name, totals in score.speakers.items():
        words = totals.words
        counts = [words.length, words.substitutions, words.deletions, words.insertions]
        rates = [words.rate, totals.characters.rate, totals.sentences.rate]
        rows.append(
            [name, str(totals.sentences.length), *map(str, counts)]
            + ["-" if rate is None else f"{rate:.2f}" for rate in rates]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
