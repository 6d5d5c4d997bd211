"""Files that released versions wrote must keep opening. Add to `stored/`; never rewrite it.

They come from the `synthetic` corpus: a small `sat` model with its accumulators, the checkpoint of
that run after `lda`, and a UBM with enrolled speakers.
"""

from pathlib import Path

import numpy as np
import pytest

import senone
from senone.demo.run import boundary_errors
from senone.model.acoustic import AcousticModel
from senone.reestimation.series import map_series
from senone.training.checkpoint import CHECKPOINT_FORMAT

STORED = Path(__file__).parent / "stored"


def test_a_version_1_model_and_checkpoint_align(synthetic):
    checkpoint = AcousticModel.from_state(CHECKPOINT_FORMAT.load(STORED / "checkpoint-1")["model"])
    for model in (senone.load(STORED / "model-1"), senone.Model(checkpoint)):
        assert boundary_errors(synthetic, model.align_corpus(synthetic.folder)).mean() < 0.012


def test_version_1_accumulators_still_belong_to_their_model(synthetic):
    (adapted,) = map_series(STORED / "model-1", STORED / "accumulators-1", beta=[0]).models.values()
    again = senone.load(STORED / "model-1").reestimate(synthetic.folder).acoustic
    assert np.abs(adapted.mixtures.means - again.mixtures.means).mean() == pytest.approx(
        0, abs=0.02
    )


def test_a_version_1_ubm_and_its_speakers_tell_voices_apart(synthetic):
    trials = [
        (f"speaker{claimed}", f"speaker{true}-01", claimed == true)
        for claimed in range(1, 5)
        for true in range(1, 5)
    ]
    result = senone.verify(STORED / "ubm-1", STORED / "speakers-1", synthetic.folder, trials)
    assert result.curve.equal_error_rate < 0.2
