"""Masks, groups, the greedy baseline and memory keep the mean update on the true gradient.

Here the truth comes from every possible episode of a small MDP, each weighed by its chance under the policy.
"""

import numpy as np
import pytest
from exact import Forks, assert_unbiased_on_forks
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_reinforce import Baseline

GROUPS = {"baseline": "leave_one_out", "group_size": 3}


def forks(n_envs, **kwargs):
    return DummyVecEnv([lambda: Forks(**kwargs)] * n_envs)


@pytest.mark.parametrize("returns", ["reward_to_go", "total"])
@pytest.mark.parametrize(
    ("n_envs", "settings"),
    [
        (3, {"baseline": "value", "n_episodes": 12}),
        (1, GROUPS | {"n_steps": 20}),
        (3, GROUPS | {"n_episodes": 12}),
        (1, {"baseline": "greedy", "n_episodes": 8}),
        (3, {"baseline": "greedy", "group_size": 2, "n_steps": 5}),
    ],
    ids=str,
)
def test_masks_groups_and_greedy_with_a_random_start(n_envs, settings, returns):
    assert_unbiased_on_forks(forks(n_envs), returns=returns, **settings)


@pytest.mark.parametrize("settings", [{"baseline": "value", "n_steps": 10}, GROUPS | {"n_episodes": 12}], ids=str)
def test_a_task_that_needs_memory(settings):
    assert_unbiased_on_forks(forks(4, hides_start=True), "MlpLstmPolicy", **settings)


def test_a_groups_mean_that_includes_the_episode_is_caught():
    class GroupMean(Baseline):
        uses_groups = True

        def values(self, batch):
            totals = batch.total_rewards()
            return batch.for_each_step((np.bincount(batch.groups, totals) / 2)[batch.groups])

    with pytest.raises(AssertionError, match="off the true gradient"):
        assert_unbiased_on_forks(forks(4), baseline=GroupMean(), group_size=2, n_episodes=8, returns="total")
