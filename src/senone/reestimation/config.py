"""A TOML file that holds any of `reestimate`'s arguments and options."""

from pathlib import Path

from senone.archive import State
from senone.errors import UsageError
from senone.features.pipeline import Pipeline
from senone.features.settings import check_keys, from_toml
from senone.files import PathLike

_PATHS = (
    *("model", "corpus", "output", "lexicon", "list", "trainfile", "continue"),
    *("dumpacc", "dumpstate", "dumpcount", "statfile", "basename"),
)
_COUNTS = ("channel", "jobs")
_OTHERS = (
    *("numiters", "prune", "minmodel", "mincount", "labels", "update", "type", "method", "beta"),
    *("variance_floor", "absolute_floor", "steps"),
)
_KEYWORDS = {"list": "utterance_list", "continue": "continue_from"}


def read_config(path: PathLike) -> State:
    """The file's settings as keywords of `reestimate`. Its paths start from its own folder."""

    def converted(key: str, value: object) -> object:
        if key == "steps":
            return Pipeline.from_state({"steps": value}).steps
        if key in _COUNTS:
            if type(value) is not int or value < 1:
                raise UsageError(f"`{key}` must be a whole number from 1 up, not {value!r}.")
            return value - (key == "channel")
        if key == "continue" and isinstance(value, list):
            return [beside(key, one) for one in value]
        return beside(key, value) if key in _PATHS else value

    def beside(key: str, value: object) -> Path:
        if not isinstance(value, str) or not value or "\0" in value:
            raise UsageError(f"`{key}` must be a path in quotes, not {value!r}.")
        return Path(path).parent / value

    def keywords(table: State) -> State:
        plain = {key.replace("-", "_"): value for key, value in table.items()}
        check_keys(plain, (*_PATHS, *_COUNTS, *_OTHERS), "Options")
        return {_KEYWORDS.get(key, key): converted(key, value) for key, value in plain.items()}

    return from_toml(path, keywords)
