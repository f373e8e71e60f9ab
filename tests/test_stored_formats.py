"""What a release stored must open whole in every later one. Never regenerate ``stored/``: add a folder for a new format."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import weights

STORED = Path(__file__).parent / "stored" / "format_1"


def test_a_stored_model_gives_its_actions_and_goes_on(algorithm):
    expected = json.loads((STORED / "actions.json").read_text())
    model = algorithm.load(STORED / f"{algorithm.__name__}.zip", "Pendulum-v1")
    actions, _ = model.predict(np.float32(expected["observations"]), deterministic=True)
    np.testing.assert_allclose(actions, expected[algorithm.__name__], rtol=1e-4, atol=1e-6)
    assert model.vf_learning_rate(0.5) == pytest.approx(0.005)
    assert model.learner.baseline.optimizer.state

    before = weights(model)
    model.learn(400, reset_num_timesteps=False)
    assert model.num_timesteps == 2400
    assert np.abs(weights(model) - before).max() > 0
