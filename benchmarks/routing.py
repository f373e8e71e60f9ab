"""Tours, the knapsack and Taxi, all with masks: the greedy policy's score against training time on one thread.

The score is the mean gap to the optimum in percent over 1,000 unseen instances, or for Taxi the mean return of 1,000
episodes. Each finished run is added to a CSV file, and the runs that the file holds are skipped.
"""

import argparse
import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import torch as th
from common import ROOT, add_rows, print_machine, print_table, seeds
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from optima import FOLDER, PROBLEMS, TEST_SEEDS, mean_gap, optima
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from sb3_reinforce import REINFORCE, MaskInObservation, NaturalREINFORCE, VectorEnvAdapter
from sb3_reinforce.experiments.clock import schedule_by_clock

# ``optima`` has put the examples on the path.
import knapsack  # isort: skip
import tours  # isort: skip

RESULTS = ROOT / "docs" / "routing.csv"
COLUMNS = ["task", "algo", "seed", "seconds", "steps", "score"]
# What is also measured of our finished model, under the task's name with this suffix.
BEST_OF, ON_50 = " best of 32", " on 50 cities"
TAXI_STEPS = 1_000_000

Observations = dict[str, np.ndarray]
Greedy = Callable[[Observations], np.ndarray]  # from a batch of observations to their likeliest actions

# These checks would take a good part of MaskablePPO's time.
th.distributions.Distribution.set_default_validate_args(False)


def masked_taxi() -> gym.Env:
    return MaskInObservation(gym.make("Taxi-v4", disable_env_checker=True))


@dataclass(frozen=True)
class Task:
    name: str
    seconds: float
    plain_env: Callable[[], gym.Env]
    vector_env: Callable[[int], VectorEnv] | None = None

    def training_envs(self, n_envs: int) -> VecEnv:
        return VectorEnvAdapter(self.vector_env(n_envs)) if self.vector_env else DummyVecEnv([self.plain_env] * n_envs)


TASKS = {
    task.name: task
    for task in [
        Task("tour10", 120, PROBLEMS["tour10"]),
        Task("tour20", 240, PROBLEMS["tour20"], partial(gym.make_vec, "Tour-v0", n_cities=20)),
        Task("knapsack", 120, PROBLEMS["knapsack"], partial(gym.make_vec, "Knapsack-v0")),
        Task("taxi", 60, masked_taxi),
    ]
}


def greedy_returns(greedy: Greedy, envs: list[gym.Env], reset_seeds: list[int]) -> np.ndarray:
    """One episode in each env, with one call of the policy for all those that are still running."""
    running = {i: env.reset(seed=seed)[0] for i, (env, seed) in enumerate(zip(envs, reset_seeds, strict=True))}
    returns = np.zeros(len(envs))
    while running:
        actions = greedy({key: np.array([each[key] for each in running.values()]) for key in envs[0].observation_space})
        for i, action in zip(list(running), actions.tolist(), strict=True):
            running[i], reward, terminated, truncated, _ = envs[i].step(action)
            returns[i] += reward
            if terminated or truncated:
                del running[i]
    return returns


def scorer(task: Task, folder: Path) -> Callable[[Greedy], float]:
    env = task.plain_env()
    if task.name in PROBLEMS:
        best, envs = optima(task.name, folder), [copy.copy(env) for _ in TEST_SEEDS]
        return lambda greedy: mean_gap(greedy_returns(greedy, envs, list(TEST_SEEDS)), best)
    # Only Taxi's start is random, so each start is played once and counted as often as it was drawn.
    starts = [env.reset(seed=seed)[0]["observation"] for seed in TEST_SEEDS]
    _, firsts, counts = np.unique(starts, return_index=True, return_counts=True)
    envs, reset_seeds = [task.plain_env() for _ in firsts], [TEST_SEEDS[i] for i in firsts]
    return lambda greedy: float(np.average(greedy_returns(greedy, envs, reset_seeds), weights=counts))


class Clock(BaseCallback):
    """Counts CPU seconds of training, stops to take a score each time that they double, and ends the run at the budget.

    :param every: take a score after each so many steps instead
    """

    score: Callable[[], float]

    def __init__(self, budget: float, every: int | None = None) -> None:
        super().__init__()
        self.every = every
        self.budget, self.start = budget, time.process_time()
        self.marks = [budget / 2**halvings for halvings in range(max(8, round(math.log2(budget)) + 1))]
        self.points: list[tuple[float, int, float]] = []

    def read(self) -> float:
        return time.process_time() - self.start

    def remaining(self) -> float:
        """The share of the budget that is left, for schedules."""
        return max(0, 1 - self.read() / self.budget)

    def _on_training_start(self) -> None:
        self.start = time.process_time()

    def _on_step(self) -> bool:
        seconds = self.read()
        if self.n_calls % self.every == 0 if self.every else seconds >= self.marks[-1]:
            self.marks = [mark for mark in self.marks if mark > seconds]
            self.points.append((round(seconds, 2), self.num_timesteps, round(self.score(), 4)))
            self.start = time.process_time() - seconds
        return bool(self.every or self.marks)


class ForMaskablePPO(VecEnvWrapper):
    """Gives the observation as one flat vector, and answers ``action_masks`` without a call to each env."""

    def __init__(self, venv: VecEnv) -> None:
        self.parts = venv.observation_space.spaces
        width = self.flat({key: np.array([part.sample()]) for key, part in self.parts.items()}).shape[-1]
        super().__init__(venv, self.parts.get("observation", spaces.Box(-np.inf, np.inf, (width,), np.float32)))

    def flat(self, observations: Observations) -> np.ndarray:
        """Taxi's state; or else the items with zeros for those that are gone, the mask, and the share of capacity left."""
        if "observation" in observations:
            return observations["observation"]
        mask = observations["item_mask"].astype(np.float32)
        pieces = [(observations["items"] * mask[..., None]).reshape(len(mask), -1), mask]
        if "capacity_left" in observations:
            pieces.append(observations["capacity_left"] / self.parts["capacity_left"].high)
        return np.concatenate(pieces, axis=1)

    def reset(self) -> np.ndarray:
        observations = self.venv.reset()
        self.masks = observations["action_mask"]
        return self.flat(observations)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.masks = observations["action_mask"]
        for i in dones.nonzero()[0]:
            if infos[i]["TimeLimit.truncated"]:  # only Taxi has a time limit, and only there is the last observation read
                infos[i]["terminal_observation"] = self.flat(infos[i]["terminal_observation"])
        return self.flat(observations), rewards, dones, infos

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == "action_masks" or self.venv.has_attr(attr_name)

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> Any:
        return self.masks if method_name == "action_masks" else self.venv.env_method(method_name, *args, **kwargs)


# Chosen from 23 runs of 8 or 20 seconds on seed 1, scored on other instances than the test's. They tried rollouts of 2,048
# to 9,216 steps, 2 or 4 epochs, rates of 0.002 to 0.006, gammas of 0 to 1, ent_coef of 0 to 0.03, and SB3's own network
# against this one. The benchmark's runs are longer than these trials, so other settings may do better in them.
WIDE = {"net_arch": [128, 128], "activation_fn": th.nn.ReLU}
PPO_KEYS = ["n_envs", "n_steps", "batch_size", "n_epochs", "learning_rate", "gamma", "ent_coef", "policy_kwargs"]
PPO_SETTINGS = {
    "tour10": [64, 64, 512, 4, 0.002, 1.0, 0.01, None],
    "tour20": [256, 18, 512, 2, 0.002, 0.8, 0.01, None],
    "knapsack": [256, 16, 512, 2, 0.003, 0.5, 0.003, WIDE],
    "taxi": [32, 64, 256, 4, 0.003, 0.99, 0.01, None],
}


def maskable_ppo(task: Task, seed: int, clock: Clock) -> tuple[BaseAlgorithm, Greedy]:
    """sb3-contrib's MaskablePPO, with a learning rate that falls to 0 at the end of the budget."""
    settings: dict[str, Any] = dict(zip(PPO_KEYS, PPO_SETTINGS[task.name], strict=True))
    envs, rate = ForMaskablePPO(task.training_envs(settings.pop("n_envs"))), settings.pop("learning_rate")
    model = MaskablePPO("MlpPolicy", envs, lambda _: rate * clock.remaining(), seed=seed, device="cpu", **settings)
    return model, lambda batch: model.predict(envs.flat(batch), deterministic=True, action_masks=batch["action_mask"])[0]


def ours(algorithm: type[REINFORCE], task: Task, seed: int, clock: Clock) -> tuple[BaseAlgorithm, Greedy]:
    """The examples' settings, and for Taxi the defaults."""
    if task.name == "taxi":
        model = algorithm("MlpPolicy", task.plain_env(), seed=seed)
    else:
        example = knapsack if task.name == "knapsack" else tours
        model = example.build_model(task.training_envs(example.N_ENVS), seed)
        schedule_by_clock(model, clock, task.seconds)  # type: ignore[arg-type]
    return model, lambda batch: model.predict(batch, deterministic=True)[0]


# Each builds an untrained model with its envs, and gives it with its greedy policy. ``reinforce`` runs only on Taxi.
ALGOS: dict[str, Callable[[Task, int, Clock], tuple[BaseAlgorithm, Greedy]]] = {
    "ppo_mask": maskable_ppo,
    "natural_reinforce": partial(ours, NaturalREINFORCE),
    "reinforce": partial(ours, REINFORCE),
}


def gap_of_best(model: Any, problem: str, k: int, folder: Path) -> float:
    envs = DummyVecEnv([PROBLEMS[problem]] * len(TEST_SEEDS))
    returns = [episode.total_reward for episode in model.best_of(envs, k, seed=TEST_SEEDS[0])]
    return round(mean_gap(np.array(returns), optima(problem, folder)), 4)


def run(task: Task, algo: str, seed: int, score: Callable[[Greedy], float], folder: Path) -> pd.DataFrame:
    counts_steps = algo != "ppo_mask" and task.name == "taxi"
    clock = Clock(task.seconds, every=TAXI_STEPS // 20 if counts_steps else None)
    model, greedy = ALGOS[algo](task, seed, clock)
    clock.score = partial(score, greedy)
    model.learn(TAXI_STEPS if counts_steps else 10**12, callback=clock)
    rows = [(task.name, algo, seed, *point) for point in clock.points]
    if algo != "ppo_mask" and task.name in PROBLEMS:
        end = clock.points[-1][:2]
        rows.append((task.name + BEST_OF, algo, seed, *end, gap_of_best(model, task.name, 32, folder)))
        if task.name == "tour20":
            rows.append((task.name + ON_50, algo, seed, *end, gap_of_best(model, "tour50", 0, folder)))
    return pd.DataFrame(rows, columns=COLUMNS)


def summary_rows(path: Path) -> Iterator[list[str]]:
    """Medians over the seeds. A run that passes the peer's final score is counted from its next evaluation."""
    table = pd.read_csv(path)
    finals = table.groupby(COLUMNS[:3]).last().groupby(COLUMNS[:2]).median()
    for (task, algo), final in finals.iterrows():
        row = [task, algo, f"{final.seconds:.0f}", f"{final.steps:,.0f}", f"{final.score:.2f}", ""]
        if (task, "ppo_mask") in finals.index:
            bar, own = finals.score[task, "ppo_mask"], table[(table.task == task) & (table.algo == algo)]
            reached = own.score >= bar if task == "taxi" else own.score <= bar
            row[-1] = f"{own.seconds.where(reached, math.inf).groupby(own.seed).min().median():.1f}"
        yield row


def is_finished(path: Path, task: str, algo: str, seed: int) -> bool:
    return path.exists() and (task, algo, seed) in pd.read_csv(path).set_index(COLUMNS[:3]).index.to_list()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--algos", nargs="+", choices=ALGOS, default=list(ALGOS))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(seeds(3)))
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the optima are kept")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    print_machine()
    for name in args.tasks:
        score = scorer(TASKS[name], args.folder)
        for algo in args.algos:
            for seed in args.seeds:
                if (algo != "reinforce" or name == "taxi") and not is_finished(args.results, name, algo, seed):
                    rows = run(TASKS[name], algo, seed, score, args.folder)
                    add_rows(args.results, rows)
                    print(*rows.iloc[-1], flush=True)
    print_table(
        ["Task", "Algorithm", "Seconds", "Steps", "Score", "Seconds to the peer's final score"], summary_rows(args.results)
    )


if __name__ == "__main__":
    main()
