"""What the benchmarks share. Importing it limits the process to one thread."""

import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import psutil
import torch as th
from filelock import FileLock
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from threadpoolctl import threadpool_limits

from sb3_reinforce import REINFORCE
from sb3_reinforce.experiments.runs import PACKAGES
from sb3_reinforce.support.files import write_whole

ROOT = Path(__file__).parents[1]
LOCK = ROOT / "output" / "results.lock"
# No default and no entry was chosen on these seeds.
FIRST_SEED = 1000

th.set_num_threads(1)
threadpool_limits(1)


def seeds(how_many: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + how_many)


def greedy_return(model: REINFORCE, env: str) -> float:
    return float(evaluate_policy(model, make_vec_env(env, 20, seed=10**6), n_eval_episodes=20)[0])


def add_rows(path: Path, rows: pd.DataFrame) -> None:
    """Add a run to a CSV file, which another process may be adding to. The first four columns give the order."""
    LOCK.parent.mkdir(exist_ok=True)
    with FileLock(LOCK):
        table = pd.concat([pd.read_csv(path), rows]) if path.exists() else rows
        write_whole(path, table.sort_values(list(table.columns[:4])).to_csv(index=False))


def print_machine() -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    print(f"{platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}, {versions}")


def print_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    """A Markdown table, each row as soon as it is measured."""
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
