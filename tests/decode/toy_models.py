"""Small random models whose features are ready senone scores, and an exhaustive recogniser."""

import itertools

import numpy as np

from senone.arrays import offsets_of
from senone.corpus.lexicon import Lexicon
from senone.decode.settings import Settings
from senone.features.frontend import FrontEnd
from senone.features.pipeline import Pipeline
from senone.gmm.mixtures import Mixtures
from senone.gmm.scoring import ready_scores
from senone.hmm.graph import Slots, build_unit_graph
from senone.hmm.hmmset import HmmSet
from senone.hmm.search import SearchOptions, search
from senone.hmm.stategraph import StateGraph
from senone.hmm.topology import Unit, left_to_right
from senone.hmm.tying import POSITION, POSITIONS, TreeBuilder, Tying
from senone.model.acoustic import AcousticModel
from senone.model.vocabulary import vocabulary_of
from senone.ngram.kneser_ney import train_lm

UNPRUNED = Settings(lm_weight=2, word_penalty=1.5, beam=1e5, max_active=1000, lattice_beam=25)

ENTRIES = [
    ("a", "a", 1.0),
    ("ab", "a b", 1.0),
    ("abc", "a b c", 1.0),
    ("abc", "a c p", 0.4),
    ("cab", "c a b", 1.0),
    ("cab", "p b p c a", 0.7),
    ("kab", "c a b", 1.0),
]
WORDS = ["a", "ab", "abc", "cab", "kab"]

PLAIN = {}
SHAPES = {
    "triphones": PLAIN,
    "monophones": {"depth": 0},
    "word-internal": {"cross_word": False},
    "skips and loops": {
        "a": left_to_right(4, skips=True),
        "b": left_to_right(2, loop=True),
        "c": left_to_right(1),
        "sil": left_to_right(5, skips=True, loop=True),
    },
    "two entries": {"a": np.array([[5, 5, 0, 0], [5, 5, 0, 0], [0, 4, 4, 2], [0, 0, 5, 5]]) / 10},
    "tees": {name: left_to_right(2, tee=True) for name in ("b", "p", "sil")},
    "transparent": {"p": left_to_right(1, tee=True), "transparent": ("p",)},
    "transparent silence": {"sil": left_to_right(1, tee=True), "transparent": ("p", "sil")},
}


def random_model(seed, depth=3, cross_word=True, transparent=(), **topologies):
    rng = np.random.default_rng(seed)
    names = ["sil", "spn", "a", "b", "c", "p"]
    matrices = [topologies.get(name, left_to_right(3)) for name in names]
    units = [Unit(n, len(m) - 1, n in transparent) for n, m in zip(names, matrices, strict=True)]
    builder, senones = TreeBuilder(len(units)), itertools.count()

    def grow(state, levels):
        if not levels:
            return builder.leaf(state, next(senones))
        column = rng.integers(3)
        values = POSITIONS if column == POSITION else len(units) + 1
        yes = np.sort(rng.choice(values, values // 2, replace=False))
        return builder.node(column, yes, grow(state, levels - 1), grow(state, levels - 1))

    owners = [unit.name for unit in units for _ in range(unit.states)]
    roots = [grow(state, 0 if name in names[:2] else depth) for state, name in enumerate(owners)]
    hmms = HmmSet.from_topologies(units, matrices, Tying(*builder.finish(roots), cross_word))
    hmms = hmms.reestimated(rng.uniform(5, 50, hmms.transitions.shape))
    count = hmms.tying.senone_count
    return AcousticModel(
        Pipeline(FrontEnd("precomputed", stored_dimension=count)),
        hmms,
        Mixtures.single(4 * np.eye(count), np.ones((count, count))),
        Lexicon.from_entries((word, phones.split(), p) for word, phones, p in ENTRIES),
        "sil",
        "spn",
        word_pauses=rng.uniform(0.1, 0.9, len(WORDS)).astype(np.float32),
    )


def random_lm(seed, order):
    rng = np.random.default_rng(seed)
    sentences = [" ".join(rng.choice(WORDS, rng.integers(1, 5))) for _ in range(8)]
    return train_lm([*sentences, *WORDS], order).model


def scorer_of(model):
    return ready_scores(model.hmms.tying.senone_count)


def random_frames(model, seed, length):
    shape = length, model.hmms.tying.senone_count
    return np.random.default_rng(seed).normal(-90, 5, shape).astype(np.float32)


def language_score(lm, sentence):
    ids = np.array([*map(lm.words.index, sentence), lm.end_word])
    return float(lm.score_sequences(ids, np.array([0, len(ids)])).sum())


def sentence_arcs(model, sentences, weight):
    """The aligner's graphs, with pronunciations and pauses weighted as in recognition."""
    vocabulary = vocabulary_of(model, np.arange(len(WORDS)))
    words, taken = [], []
    for sentence in sentences:
        words.append(vocabulary.silence_word)
        taken.append(0.5)
        for word in map(WORDS.index, sentence):
            words += [word, vocabulary.silence_word]
            taken += [1, vocabulary.pause_probabilities[word]]
    with np.errstate(divide="ignore"):
        logs = weight * np.log(taken), weight * np.log1p(-np.array(taken))
    slots = Slots(offsets_of([2 * len(s) + 1 for s in sentences]), np.array(words), *logs)
    table = vocabulary.table._replace(log_weights=weight * vocabulary.table.log_weights)
    graph = StateGraph.of(build_unit_graph(model.hmms, table, slots), model.hmms)
    return graph.weighted(model.hmms)


def exact_scores(model, lm, frames, settings, sentences):
    """Each sentence's best score, by aligning it with no beam."""
    arcs = sentence_arcs(model, sentences, settings.lm_weight)
    spans = np.tile([0, len(frames)], (len(sentences), 1))
    aligned = search(arcs, scorer_of(model), frames, spans, SearchOptions(beam=np.inf))
    return {
        tuple(sentence): score
        + settings.lm_weight * language_score(lm, sentence)
        - settings.word_penalty * len(sentence)
        for sentence, score in zip(sentences, aligned.log_likelihoods.tolist(), strict=True)
    }


def all_sentences(longest):
    return [s for n in range(longest + 1) for s in itertools.product(WORDS, repeat=n)]


def spoken(model, sentence, seed=0):
    """Frames that clearly say the sentence, as senone scores or as the model's features."""
    noise = random_frames(model, seed, 16 * len(sentence) + 8)
    arcs = sentence_arcs(model, [sentence], 1)
    path = search(
        arcs, scorer_of(model), noise, np.array([[0, len(noise)]]), SearchOptions(beam=np.inf)
    )
    frames = (noise + 90) / 50
    frames[path.rows, arcs.senones[path.states]] += 8
    return frames
