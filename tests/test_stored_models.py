"""Models of format 2, one of each kind, act as they did and go on. Never regenerate them."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import weights
from toy_envs import Strict

from sb3_reinforce import REINFORCE, NaturalREINFORCE

STORED = Path(__file__).parent / "stored" / "model_format_2"
ITEMS = spaces.Dict(items=spaces.Box(0, 1, (5, 2)), context=spaces.Box(0, 9, (2,)))
SMALL = {"net_arch": [8]}
CASES = {
    "continuous": (REINFORCE, "MlpPolicy", lambda: gym.make("Pendulum-v1", max_episode_steps=20), {"policy_kwargs": SMALL}),
    "sets": (
        NaturalREINFORCE,
        "SetPolicy",
        lambda: Strict(ITEMS, length=20),
        {"baseline": "leave_one_out", "group_size": 2, "policy_kwargs": SMALL | {"width": 8}},
    ),
    "masked_memory": (
        NaturalREINFORCE,
        "MlpLstmPolicy",
        lambda: Strict(length=20),
        {"policy_kwargs": SMALL | {"lstm_hidden_size": 4}},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_stored_model_gives_its_actions_and_goes_on(name):
    algorithm, _, make_env, _ = CASES[name]
    model = algorithm.load(STORED / name, make_env())
    expected = json.loads((STORED / "actions.json").read_text())[name]
    np.testing.assert_allclose(model.best_of(make_env(), 0, seed=0).actions, expected, atol=1e-4)
    assert model.learner.pace.steps_learned_from == model.num_timesteps == 640

    before = weights(model)
    assert np.abs(weights(model.learn(1, reset_num_timesteps=False)) - before).max() > 0
