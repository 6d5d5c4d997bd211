"""SIDEKIT's `Mixture` in HDF5, diagonal or full."""

import numpy as np

from senone.features.sidekit_files import import_h5py, open_hdf5
from senone.files import PathLike, atomic_path
from senone.gmm.full import FullMixture, Mixture, diagonal_of, mixture_from_precisions
from senone.gmm.growth import pooled

HDF5_MARK = b"\x89HDF"


def read_sidekit_ubm(path: PathLike) -> Mixture:
    """Only the weights, means and precisions are read; the file's other arrays follow from them."""
    with open_hdf5(path, "a SIDEKIT mixture") as file:
        weights, means, precisions = (file[n][()].astype(np.float64) for n in ("w", "mu", "invcov"))
        return mixture_from_precisions(weights.ravel(), means, precisions)


def write_sidekit_ubm(mixture: Mixture, path: PathLike) -> None:
    h5py = import_h5py(path)
    diagonal, means = diagonal_of(mixture), mixture.means.astype(np.float64)
    is_full = isinstance(mixture, FullMixture)
    if isinstance(mixture, FullMixture):
        precisions, roots = mixture.precisions, mixture.whiteners
        log_determinants = np.linalg.slogdet(mixture.covariances)[1]
    else:
        precisions, roots = 1 / mixture.variances.astype(np.float64), np.empty(0)
        log_determinants = -np.log(precisions).sum(axis=1)
    log_scales = -0.5 * (log_determinants + mixture.dimension * np.log(2 * np.pi))
    constants = np.zeros(len(means))
    if not is_full:
        constants = (means**2 * precisions).sum(axis=1) - 2 * (np.log(mixture.weights) + log_scales)
    arrays = {
        "w": mixture.weights,
        "mu": means,
        "invcov": precisions,
        "invchol": roots,  # SIDEKIT scores |invchol @ (x - mu)|^2.
        "cov_var_ctl": np.broadcast_to(pooled(diagonal).variances, means.shape),
        "cst": np.exp(log_scales),
        "det": np.exp(log_determinants),
        "a": constants,
    }
    with atomic_path(path) as partial, h5py.File(partial, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, dtype=np.float64, fletcher32=array.size > 0)
