import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from senone.cli import main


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
