from pathlib import Path

import command_envs  # noqa: F401
import numpy as np
import pytest
from rl_zoo3 import ALGOS
from stable_baselines3.common.policies import ActorCriticPolicy

from sb3_reinforce.zoo import tuned_model


@pytest.mark.parametrize("algo", ["natural_reinforce", "a2c"])
def test_it_is_the_model_that_train_builds_and_leaves_no_trace(cli, capsys, algo):
    model = tuned_model(algo, "Acrobot-v1", seed=3, n_envs=2)
    assert (model.num_timesteps, model.n_envs, list(Path().iterdir()), capsys.readouterr().out) == (0, 2, [], "")
    model.learn(100)
    cli(f"train --algo {algo} --env Acrobot-v1 -n 100 --seed 3 -params n_envs:2")
    trained = ALGOS[algo].load(f"logs/{algo}/Acrobot-v1_1/Acrobot-v1.zip")
    np.testing.assert_array_equal(model.policy.parameters_to_vector(), trained.policy.parameters_to_vector())


def test_overrides_may_be_objects():
    model = tuned_model("ppo", "CartPole-v1", policy=ActorCriticPolicy, clip_range=np.sqrt, policy_kwargs={"net_arch": [3]})
    assert (model.clip_range(0.25), model.policy.net_arch, model.n_steps, model.seed) == (0.5, [3], 32, None)


@pytest.mark.parametrize(("env_id", "policy"), [("SeesDict-v0", "MultiInput"), ("SeesImage-v0", "Cnn")])
def test_the_policy_follows_from_the_space(env_id, policy):
    model = tuned_model("reinforce", env_id, n_steps=6).learn(6)
    assert type(model.policy) is model.policy_aliases[f"{policy}Policy"]


@pytest.mark.parametrize(
    ("algo", "env_id", "overrides", "named"),
    [
        ("reinforc", "CartPole-v1", {}, "reinforc"),
        ("ppo", "CartPol-v1", {}, "CartPol"),
        ("ppo", "CartPole-v1", {"gama": 1}, "gama"),
    ],
)
def test_a_mistake_is_named(algo, env_id, overrides, named):
    with pytest.raises(ValueError, match=named):
        tuned_model(algo, env_id, **overrides)
