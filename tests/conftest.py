import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import senone
from senone.cli import main
from senone.demo.synthesis import synthesise_corpus


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SENONE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def folder_from_environment(name):
    if not os.environ.get(name):
        pytest.skip(f"{name} is not set")
    return Path(os.environ[name])


@pytest.fixture(scope="session")
def corpora():
    """Real speech: NAME/SPLIT/SPEAKER/UTTERANCE.{wav,lab}, with lexicons and language models."""
    return folder_from_environment("SENONE_CORPORA")


@pytest.fixture(scope="session")
def formats():
    """Files that other toolkits wrote."""
    return folder_from_environment("SENONE_FORMATS")


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; gives its `status`, `out` and `err`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def kaldi_bin():
    """The folder of Kaldi's programs."""
    return folder_from_environment("KALDI_BIN")


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """A small corpus with known phone boundaries. Tests must not change it."""
    return synthesise_corpus(
        tmp_path_factory.mktemp("synthetic"), speakers=4, utterances=10, seed=1
    )


@pytest.fixture(scope="session")
def model_file(synthetic, tmp_path_factory):
    """The default recipe's model of the synthetic corpus."""
    path = tmp_path_factory.mktemp("model") / "model.senone"
    senone.train(synthetic.folder, synthetic.lexicon, output=path)
    return path


@pytest.fixture(scope="session")
def model(model_file):
    return senone.load(model_file)
