from dataclasses import replace

import pytest

import senone
from senone.corpus.layouts import read_corpus
from senone.model.acoustic import save_model
from senone.training.recipe import Stage, load_recipe


@pytest.fixture(scope="session")
def utterances(synthetic):
    return list(read_corpus(synthetic.folder).utterances)


@pytest.fixture(scope="session")
def mono_and_tri(synthetic):
    stages = (
        Stage("mono", "flat", ["baum-welch*8"], gaussians=70, growing=4),
        Stage("tri", "tree", ["viterbi*3"], gaussians=120, least_leaf_frames=30, least_gain=50),
    )
    recipe = replace(load_recipe("default"), stages=stages)
    return [
        senone.train(synthetic.folder, synthetic.lexicon, recipe=recipe, until=name).acoustic
        for name in ("mono", "tri")
    ]


@pytest.fixture(scope="session")
def mono(mono_and_tri):
    return mono_and_tri[0]


@pytest.fixture(scope="session")
def tri(mono_and_tri):
    return mono_and_tri[1]


@pytest.fixture(scope="session")
def tri_file(tri, tmp_path_factory):
    path = tmp_path_factory.mktemp("tri") / "tri.senone"
    save_model(tri, path)
    return path


@pytest.fixture(params=["tri", "sat"])
def either(request, tri, model):
    """A model without speaker adaptation, and one with."""
    return tri if request.param == "tri" else model.acoustic
