"""Runs the shipped entries and the zoo's PPO through ``compare``, and keeps the rows in docs/results.csv.

The table and the picture are made from that file, so a part can be run again by itself. It goes on after Ctrl-C.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from common import FIRST_SEED, print_machine, print_table
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sb3_reinforce.experiments import compare, plots
from sb3_reinforce.experiments.contenders import Contender
from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.experiments.statistics import summarize
from sb3_reinforce.experiments.tables import score_text

ROOT = Path(__file__).parents[1]
CSV = ROOT / "docs" / "results.csv"
BUDGETS = dict.fromkeys(["Hopper-v5", "Walker2d-v5", "Swimmer-v5", "HalfCheetah-v5", "LunarLander-v3"], 1_000_000)
BUDGETS["MountainCar-v0"] = 200_000
N_SEEDS = {"natural_reinforce": 5, "ppo": 3}
COLOURS = {"natural_reinforce": "tab:blue", "ppo": "tab:orange"}


def measure(env: str, algo: str, workers: int) -> None:
    folder = ROOT / "output" / "results" / env / algo
    compare(env, [algo], BUDGETS[env], folder, seeds=N_SEEDS[algo], first_seed=FIRST_SEED, n_evaluations=25, workers=workers)
    rows = pd.read_csv(folder / "results.csv").round({"seconds": 2, "mean_return": 1})
    others = [pd.read_csv(CSV).query("env != @env or algo != @algo")] if CSV.exists() else []
    pd.concat([*others, rows]).sort_values(["env", "algo", "seed", "timesteps"]).to_csv(CSV, index=False)


def stored_runs() -> dict[str, dict[str, list[Run]]]:
    runs: dict[str, dict[str, list[Run]]] = {}
    for (env, algo, seed), rows in pd.read_csv(CSV).groupby(["env", "algo", "seed"]):
        curve = (rows[column].tolist() for column in ("timesteps", "seconds", "mean_return"))
        runs.setdefault(env, {}).setdefault(algo, []).append(Run(Contender(algo, algo, {}, ""), seed, *curve))
    return {env: runs[env] for env in BUDGETS if env in runs}


def table_rows(stored: dict[str, dict[str, list[Run]]]) -> Iterator[list[str]]:
    for env, by_algo in stored.items():
        ppo_score = summarize(by_algo["ppo"], [], None).final_return if "ppo" in by_algo else None
        for algo, runs in by_algo.items():
            summary = summarize(runs, [], ppo_score)
            seconds = f"{summary.seconds_to_target:.0f}" if math.isfinite(summary.seconds_to_target) else "not reached"
            final = f"{score_text(summary.final_return)} ({' to '.join(map(score_text, summary.interval or ()))})"
            whole_run = f"{np.median([run.seconds[-1] for run in runs]):.0f}"
            yield [env, f"`{algo}`", str(len(runs)), final, whole_run, "" if ppo_score is None else seconds]


@matplotlib.rc_context(plots.STYLE)
def picture(stored: dict[str, dict[str, list[Run]]]) -> bytes:
    figure = Figure(figsize=(10, 2.3 * len(stored)), layout="constrained")
    all_axes = figure.subplots(len(stored), 2, sharey="row", squeeze=False)
    for (env, by_algo), (by_steps, by_seconds) in zip(stored.items(), all_axes, strict=True):
        for axes in (by_steps, by_seconds):
            axes.set_prop_cycle(color=[COLOURS[algo] for algo in by_algo])
        for runs in by_algo.values():
            plots.draw_curve(by_steps, runs[0].timesteps, runs)
            plots.draw_curve(by_seconds, np.median([run.seconds for run in runs], axis=0), runs)
        by_steps.set(ylabel=env, xlabel="Steps")
        by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
        by_seconds.set(xlabel="Seconds of training")
        by_seconds.legend(by_seconds.lines, list(by_algo))
    return plots.png(figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="*", choices=BUDGETS, default=list(BUDGETS), help="none only draws")
    parser.add_argument("--algos", nargs="+", choices=N_SEEDS, default=list(N_SEEDS))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    print_machine()
    for env in arguments.envs:
        for algo in arguments.algos:
            measure(env, algo, arguments.workers)
    headings = ["Task", "Algorithm", "Seeds", "Final return (95% interval)", "Seconds a run", "Seconds to PPO's final return"]
    print_table(headings, table_rows(stored_runs()))
    CSV.with_suffix(".png").write_bytes(picture(stored_runs()))
