import random
import re
import shutil
import subprocess

import pytest
from rapidfuzz.distance import Levenshtein

from senone.decode import errorcounts
from senone.decode.errorcounts import ErrorCounts, align_words, count_errors


def random_pairs(count):
    """Few distinct words, so that alignments often tie."""
    rng = random.Random(0)
    return [[rng.choices("abcd", k=rng.randrange(14)) for _ in range(2)] for _ in range(count)]


def cost(counts):
    return 4 * counts.substitutions + 3 * (counts.deletions + counts.insertions)


def test_gaps_are_cheaper_than_substitutions():
    assert align_words(["a", "b"], ["b", "c"]) == [("a", None), ("b", "b"), (None, "c")]
    # Plain edit distance would find five substitutions.
    assert count_errors("abcde", "dexyz") == ErrorCounts(5, 0, 3, 3)


@pytest.mark.parametrize("most_cells", [1 << 22, 6])
def test_alignments_are_complete_and_cheapest(monkeypatch, most_cells):
    monkeypatch.setattr(errorcounts, "_MOST_CELLS", most_cells)
    for reference, hypothesis in random_pairs(300):
        alignment = align_words(reference, hypothesis)
        assert [said for said, _ in alignment if said] == reference
        assert [heard for _, heard in alignment if heard] == hypothesis
        aligned, counted = ErrorCounts.of(alignment), count_errors(reference, hypothesis)
        cheapest = Levenshtein.distance(reference, hypothesis, weights=(3, 3, 4))
        assert cost(aligned) == cost(counted) == cheapest
        assert counted.insertions - counted.deletions == len(hypothesis) - len(reference)
        assert counted.errors <= aligned.errors


@pytest.mark.skipif(not shutil.which("sctk"), reason="NIST's sctk is not installed")
def test_counts_equal_those_of_sclite(tmp_path):
    pairs = random_pairs(500)
    for side, name in enumerate(["ref", "hyp"]):
        lines = [f"{' '.join(pair[side])} (s_{index})\n" for index, pair in enumerate(pairs)]
        (tmp_path / name).write_text("".join(lines))
    command = "sctk sclite -r ref trn -h hyp trn -i rm -o pra stdout"
    report = subprocess.check_output(command.split(), cwd=tmp_path, text=True)
    rows = re.findall(r"\(s_(\d+)\)\nScores: \(#C #S #D #I\) (\d+) (\d+) (\d+) (\d+)", report)
    assert len(rows) == len(pairs)
    for row in rows:
        index, correct, substituted, deleted, inserted = map(int, row)
        expected = ErrorCounts(correct + substituted + deleted, substituted, deleted, inserted)
        assert ErrorCounts.of(align_words(*pairs[index])) == expected
        assert cost(count_errors(*pairs[index])) == cost(expected)
