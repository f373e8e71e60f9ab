import gymnasium as gym
import pytest
from toy_envs import AnySpaces

from sb3_reinforce import REINFORCE, NaturalREINFORCE

SHARED = {
    "n_episodes": [0, 2.5, "3", True],
    "n_steps": [-1, 10**10],
    "gamma": [1.1, -0.1, float("nan"), None],
    "returns": ["gae", None],
    "baseline": ["None", ["mean"]],
    "discount_weights": ["no"],
    "gae_lambda": [1.5, None],
    "group_size": [0, 2],
    "normalize_advantage": [None],
    "max_episode_steps": [0],
    "vf_learning_rate": [-1],
    "n_critic_updates": [-1],
    "ent_coef": [float("inf")],
    "stats_window_size": [0],
    "seed": [-1],
    "workers": [0, "2"],
    "device": ["graphics"],
    "policy_kwargs": [[64], {"net_arc": [64]}],
}
OWN = {
    REINFORCE: {"learning_rate": [-1, "1e-3"], "batch_size": [0], "max_grad_norm": [0]},
    NaturalREINFORCE: {"target_kl": [-1, 0], "damping": [-1], "policy_kwargs": [{"optimizer_kwargs": {}}]},
}


@pytest.mark.parametrize(
    ("algorithm", "name", "value"),
    [(cls, name, value) for cls, own in OWN.items() for name, values in [*SHARED.items(), *own.items()] for value in values],
)
def test_a_bad_value_is_named(algorithm, name, value):
    with pytest.raises(ValueError, match=name):
        algorithm("MlpPolicy", AnySpaces(), **{name: value})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"baseline": "critic"}, "'value', 'leave_one_out', 'mean', None"),
        ({"baseline": "leave_one_out", "n_episodes": 1}, "n_episodes must be 2 or more"),
        ({"baseline": "leave_one_out", "n_episodes": 1, "n_steps": 500}, "n_episodes must be 2 or more"),
        ({"returns": "total", "discount_weights": True}, "discount_weights must be False"),
        ({"gae_lambda": 0.9, "baseline": "mean"}, "needs the critic"),
        ({"n_steps": 10**10}, r"10,000,000,000 steps, or [\d,.]+ GB"),
        ({"policy": "MLP"}, "MlpPolicy, CnnPolicy, MultiInputPolicy"),
        ({"env": AnySpaces(action_space=gym.spaces.Text(3))}, "action space must be Box"),
    ],
)
def test_the_message_says_what_is_allowed(algorithm, arguments, message):
    with pytest.raises(ValueError, match=message):
        algorithm(**{"policy": "MlpPolicy", "env": AnySpaces()} | arguments)


def test_a_schedule_that_goes_wrong_is_named(algorithm):
    with pytest.raises(ValueError, match="vf_learning_rate schedule"):
        algorithm("MlpPolicy", AnySpaces(), vf_learning_rate=lambda _: -1).learn(1)


@pytest.mark.parametrize("name", OWN[REINFORCE])
def test_the_natural_step_takes_no_argument_of_the_optimizer(name, tmp_path):
    with pytest.raises((TypeError, ValueError), match=name):
        NaturalREINFORCE("MlpPolicy", AnySpaces(), **{name: 1})
    NaturalREINFORCE("MlpPolicy", AnySpaces()).save(tmp_path / "model")
    with pytest.raises(ValueError, match=name):
        NaturalREINFORCE.load(tmp_path / "model", **{name: 1})
