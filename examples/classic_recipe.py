"""The well-known tutorial setup on CartPole: no baseline, no normalisation, and an Adam step for each step played."""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch as th
from matplotlib.figure import Figure
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from torch import nn

from sb3_reinforce import REINFORCE

WINDOW = 20


def build(env: gym.Env, seed: int) -> REINFORCE:
    model = REINFORCE(
        "MlpPolicy",
        env,
        learning_rate=2e-4,
        gamma=0.98,
        returns="reward_to_go",
        baseline=None,
        normalize_advantage=False,
        normalize_observations=False,
        n_episodes=1,
        batch_size=1,
        policy_kwargs={
            "net_arch": [128],
            "activation_fn": nn.ReLU,
            "ortho_init": False,
            "optimizer_class": th.optim.Adam,
            "optimizer_kwargs": {"fused": True},
        },
        seed=seed,
    )
    for layer in model.policy.modules():
        if isinstance(layer, nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=400)
    parser.add_argument("--picture", type=Path, default=Path("output/classic_recipe.svg"))
    arguments = parser.parse_args()

    env = Monitor(gym.make("CartPole-v1"))
    model = build(env, arguments.seed)
    episodes, means = range(WINDOW, arguments.episodes + 1, WINDOW), []
    for episode in episodes:
        for _ in range(WINDOW):
            model.learn(1, reset_num_timesteps=False)  # one batch, which is one episode
        means.append(np.mean(env.get_episode_rewards()[-WINDOW:]))
        print(f"Episode {episode}: mean score {means[-1]:.1f}")

    figure = Figure(layout="constrained")
    figure.subplots(subplot_kw={"xlabel": "Episode", "ylabel": f"Mean score of {WINDOW} episodes"}).plot(episodes, means)
    arguments.picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.picture)
    print(f"Saved {arguments.picture}")
    print(f"Greedy play: mean score {evaluate_policy(model, env, deterministic=True)[0]:.1f}")


if __name__ == "__main__":
    main()
