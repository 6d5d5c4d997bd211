import numpy as np


def parameters(model):
    """Every array that re-estimation may change, by name."""
    found = {"transp": model.hmms.transitions}
    for prefix, mixtures in (("", model.mixtures), ("first-pass ", model.unadapted)):
        if mixtures:
            found[f"{prefix}mean"] = mixtures.means
            found[f"{prefix}variance"] = mixtures.variances
            found[f"{prefix}weight"] = mixtures.weights
    return found


def assert_same_parameters(one, other, tolerance=0):
    ours, theirs = parameters(one), parameters(other)
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        np.testing.assert_allclose(values, theirs[name], tolerance, tolerance, err_msg=name)
