from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import senone
from senone.corpus.layouts import read_corpus


@pytest.mark.parametrize("twin_first", [True, False])
def test_the_commoner_homophone_wins_whatever_their_pauses(synthetic, model, twin_first):
    utterances = read_corpus(synthetic.folder).utterances[:10]
    said = Counter(word for u in utterances for word in u.text.lower().strip(".").split())
    word = max(said, key=said.get)
    acoustic = model.with_lexicon(senone.Lexicon.from_entries([("twin", list(word), 1)])).acoustic
    pauses = np.append(acoustic.word_pauses, np.float32(0.01))
    uses = np.append(acoustic.word_uses, np.float32(1))
    both = senone.Model(replace(acoustic, word_pauses=pauses, word_uses=uses))
    words = ["twin", *said] if twin_first else [*said, "twin"]
    heard = Counter(w.label for h in both.decode_corpus(utterances, words) for w in h.words)
    assert heard["twin"] == 0 < heard[word]
