"""Train speech acoustic models, and align and recognise with them."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from senone.align.alignment import Alignment as Alignment
    from senone.api import Model as Model
    from senone.api import lda as lda
    from senone.api import load as load
    from senone.api import train as train
    from senone.corpus.lexicon import Lexicon as Lexicon
    from senone.corpus.utterance import FeatureArray as FeatureArray
    from senone.corpus.utterance import Recording as Recording
    from senone.corpus.utterance import Samples as Samples
    from senone.corpus.utterance import Utterance as Utterance
    from senone.decode.errorrates import score as score
    from senone.decode.settings import Settings as Settings
    from senone.errors import SenoneError as SenoneError
    from senone.features.functions import function_step as function_step
    from senone.ngram.arpa import read_arpa as read_arpa
    from senone.ngram.arpa import write_arpa as write_arpa
    from senone.ngram.kneser_ney import train_lm as train_lm
    from senone.ngram.perplexity import perplexity as perplexity
    from senone.ngram.pruning import prune_lm as prune_lm
    from senone.ubm.estimator import GaussianMixture as GaussianMixture
    from senone.ubm.model import Ubm as Ubm
    from senone.ubm.model import load_ubm as load_ubm
    from senone.ubm.speakers import enroll as enroll
    from senone.ubm.speakers import ubm_statistics as ubm_statistics
    from senone.ubm.training import train_ubm as train_ubm
    from senone.ubm.verification import verify as verify

# Imported on first use, so that `senone --help` need not load NumPy and Numba.
_EXPORTS = {
    "align.alignment": ["Alignment"],
    "api": ["Model", "lda", "load", "train"],
    "corpus.lexicon": ["Lexicon"],
    "corpus.utterance": ["FeatureArray", "Recording", "Samples", "Utterance"],
    "decode.errorrates": ["score"],
    "decode.settings": ["Settings"],
    "errors": ["SenoneError"],
    "features.functions": ["function_step"],
    "ngram.arpa": ["read_arpa", "write_arpa"],
    "ngram.kneser_ney": ["train_lm"],
    "ngram.perplexity": ["perplexity"],
    "ngram.pruning": ["prune_lm"],
    "ubm.estimator": ["GaussianMixture"],
    "ubm.model": ["Ubm", "load_ubm"],
    "ubm.speakers": ["enroll", "ubm_statistics"],
    "ubm.training": ["train_ubm"],
    "ubm.verification": ["verify"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'senone' has no attribute {name!r}")
    return getattr(importlib.import_module(f"senone.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
