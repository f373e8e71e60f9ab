"""Every kind of policy on a GPU, or where there is none on the CPU."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from helpers import OwnPolicy, weights
from toy_envs import AnySpaces, Strict

DEVICE = "cuda" if th.cuda.is_available() else "cpu"
IMAGE, CONTINUOUS = spaces.Box(0, 255, (36, 36, 3), np.uint8), spaces.Box(0, 5, (2,))
ITEMS = spaces.Dict(items=spaces.Box(0, 1, (5, 2)), context=spaces.Box(0, 1, (2,), np.float64))
CASES = {
    "continuous": (
        "MlpPolicy",
        lambda: AnySpaces(spaces.Box(0, 9, (3,), np.float64), CONTINUOUS),
        {"bootstrap_timeouts": True},
    ),
    "gSDE": ("MlpPolicy", lambda: AnySpaces(action_space=CONTINUOUS), {"use_sde": True}),
    "own class": (OwnPolicy, AnySpaces, {"gae_lambda": 0.9}),
    "masked images": ("CnnPolicy", lambda: Strict(IMAGE, spaces.MultiBinary(2)), {}),
    "sets": ("SetPolicy", lambda: Strict(ITEMS), {"baseline": "greedy"}),
    "memory": ("MlpLstmPolicy", Strict, {"bootstrap_timeouts": True}),
    "memory of images": ("CnnLstmPolicy", lambda: AnySpaces(IMAGE), {}),
}


@pytest.mark.parametrize("workers", [None, 2])
@pytest.mark.parametrize("case", CASES)
def test_it_trains_plans_and_moves_between_devices(algorithm, case, workers, tmp_path):
    policy, make_env, settings = CASES[case]
    model = algorithm(policy, make_env(), n_episodes=4, device=DEVICE, workers=workers, seed=0, **settings)
    before = weights(model)
    assert model.learn(48).policy.device.type == DEVICE
    assert np.isfinite(weights(model)).all()
    assert not np.array_equal(weights(model), before)
    greedy = model.best_of(make_env(), 0, seed=1)
    assert model.best_of(make_env(), 3, seed=1).total_reward == model.best_of(make_env(), 3, seed=1).total_reward

    model.save(tmp_path / "model")
    for device in ("cpu", "auto", "cuda") if DEVICE == "cuda" else ("auto",):
        loaded = algorithm.load(tmp_path / "model", make_env(), device=device)
        np.testing.assert_allclose(loaded.best_of(make_env(), 0, seed=1).actions, greedy.actions, atol=1e-2)
        assert np.isfinite(weights(loaded.learn(32))).all()
