import re
import subprocess
import sys

import senone


def test_the_demo_says_that_it_is_synthetic_and_aligns_well(tmp_path, cli):
    result = cli("demo", "-o", tmp_path)
    assert result.status == 0
    assert "120 of 120 synthetic" in result.out
    assert float(re.search(r"mean ([\d.]+) ms", result.out)[1]) < 10
    assert len(list(tmp_path.rglob("*.TextGrid"))) == 120


def test_the_demo_never_writes_among_a_users_files(tmp_path, cli):
    (tmp_path / "lexicon.txt").write_text("mine")
    assert cli("demo", "-o", tmp_path).status == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "senone", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout
    assert not re.search(r"\| +(numpy|numba|scipy|rich)$", result.stderr, re.MULTILINE)


def test_every_public_name_can_be_imported():
    assert all(getattr(senone, name) for name in senone.__all__)
