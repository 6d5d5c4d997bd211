"""A universal background model as one value, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from senone.archive import MALFORMED, Format, State
from senone.errors import Problem, UsageError
from senone.files import PathLike, unreadable
from senone.gmm.full import FullMixture, Mixture
from senone.gmm.mixtures import Mixtures
from senone.interop.kaldi_ubm import KALDI_MARK, read_kaldi_ubm, write_kaldi_ubm
from senone.interop.sidekit_ubm import HDF5_MARK, read_sidekit_ubm, write_sidekit_ubm
from senone.ubm.loading import Features

UBM_FORMAT = Format("UBM", version=1)


class Pass(NamedTuple):
    """One EM pass."""

    components: int
    full: bool
    log_likelihood: float
    """Per frame, before the update"""
    floored: int
    """Variances, or directions of full covariances"""
    reseeded: int


@dataclass(frozen=True, eq=False)
class Ubm:
    mixture: Mixture
    features: Features | None = None
    """None if they are unknown, as in another toolkit's file: only stored features then fit."""
    history: tuple[Pass, ...] = ()
    problems: tuple[Problem, ...] = ()
    """The inputs that training left out, with the reasons. Not saved."""

    def save(self, path: PathLike, format: str = "senone") -> None:
        """`format` may also be `kaldi` or `sidekit`; their files hold only the mixture."""
        if format == "senone":
            UBM_FORMAT.save(path, self.to_state())
        elif format == "kaldi":
            write_kaldi_ubm(self.mixture, path)
        elif format == "sidekit":
            write_sidekit_ubm(self.mixture, path)
        else:
            raise UsageError(f"Unknown UBM format {format!r}. Choose senone, kaldi or sidekit.")

    def to_state(self) -> State:
        return {
            "mixture": self.mixture.to_state(),
            "features": self.features and self.features.to_state(),
            "history": self.history,
        }

    @classmethod
    def from_state(cls, state: State) -> "Ubm":
        mixture: Mixture
        if "covariances" in state["mixture"]:
            mixture = FullMixture.from_state(state["mixture"])
        elif (mixture := Mixtures.from_state(state["mixture"])).senone_count != 1:
            raise ValueError("it holds several mixtures")
        features = state["features"] and Features.from_state(state["features"])
        return cls(mixture, features, tuple(Pass(*entry) for entry in state["history"]))


def load_ubm(path: PathLike) -> Ubm:
    """Read senone's, Kaldi's or SIDEKIT's file, told apart by content."""
    try:
        with Path(path).open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise unreadable(path, error) from None
    if head.startswith(HDF5_MARK):
        return Ubm(read_sidekit_ubm(path))
    if KALDI_MARK.match(head):
        return Ubm(read_kaldi_ubm(path))
    try:
        return Ubm.from_state(UBM_FORMAT.load(path))
    except MALFORMED as error:
        raise UBM_FORMAT.damaged(path, error) from None


def as_ubm(ubm: "Ubm | PathLike") -> Ubm:
    return ubm if isinstance(ubm, Ubm) else load_ubm(ubm)
