"""``compare``: several algorithms on the same seeds, budget and evaluation points."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from sb3_reinforce.arguments import NONE, count, number
from sb3_reinforce.experiments import plots
from sb3_reinforce.experiments.contenders import Contender, resolve
from sb3_reinforce.experiments.folder import Folder, identity, open_folder
from sb3_reinforce.experiments.report import report_page
from sb3_reinforce.experiments.runs import Protocol, Run
from sb3_reinforce.experiments.schedule import open_workers, run_missing
from sb3_reinforce.experiments.statistics import Summary, summarize
from sb3_reinforce.experiments.tables import aligned, results_csv, summary_rows
from sb3_reinforce.support.files import write_whole

OUTPUTS = ["results.csv", "curves.png", "report.html"]


@dataclass(frozen=True)
class Comparison:
    """What ``compare`` found, by label. ``print`` shows its table. A label whose runs all failed is left out."""

    runs: dict[str, list[Run]]
    summaries: dict[str, Summary]
    reference: str
    target: float | None
    #: A line for each run that failed.
    failures: list[str]

    def rows(self) -> list[list[str]]:
        return summary_rows(self.summaries, self.reference, self.target)

    def __str__(self) -> str:
        sources = (f"{label}: {runs[0].contender.source}" for label, runs in self.runs.items())
        return "\n".join([aligned(self.rows()), "", *sources])


def compare(
    env: str,
    algos: Sequence[str],
    n_timesteps: int,
    folder: str | Path,
    *,
    seeds: int = 10,
    first_seed: int = 0,
    target: float | None = None,
    tuned: str | Path | None = None,
    n_evaluations: int = 20,
    eval_episodes: int = 10,
    workers: int = 1,
    scheduler: str | None = None,
    gym_packages: Sequence[str] = (),
    env_kwargs: dict[str, Any] | None = None,
    device: str = "cpu",
) -> Comparison:
    """Run what ``folder`` still lacks, and write ``results.csv``, ``curves.png`` and ``report.html`` there.

    :param env: the name of a registered env
    :param algos: zoo names, each with optional overrides: ``"reinforce:baseline=mean,gamma=0.98"``
    :param n_timesteps: the step budget of each run
    :param seeds: how many seeds to run, counted from ``first_seed``
    :param target: the return to reach; by default the env's reward threshold
    :param tuned: a folder of ``tune``, whose winners replace the shipped settings
    :param n_evaluations: at how many evenly spaced points a run is scored
    :param eval_episodes: episodes in each evaluation
    :param workers: local processes
    :param scheduler: the address of a Dask scheduler, to use in place of local processes
    :param gym_packages: modules to import, which register envs
    :param env_kwargs: arguments for the env
    :param device: the torch device of every run
    """
    protocol = Protocol(env, n_timesteps, n_evaluations, eval_episodes, env_kwargs or {}, list(gym_packages), device)
    protocol.check()
    count(1).check("seeds", seeds)
    count(0).check("first_seed", first_seed)
    (number(math.isfinite, "a number") | NONE).check("target", target)
    target = gym.spec(env).reward_threshold if target is None else target
    contenders = _contenders(algos, env, Path(tuned) if tuned else None)

    description = {"command": "compare", "first_seed": first_seed} | identity(protocol)
    with open_workers(workers, scheduler) as pool, open_folder(Path(folder), description, OUTPUTS) as store:
        contenders = list(map(store.as_started, contenders))
        store.check_settings(contenders)
        if left_out := sorted({label for label, _ in store.runs}.difference(algos)):
            raise ValueError(
                f"{folder} holds results of {left_out[0]} too: name it among the algorithms, or use another folder"
            )
        failures = run_missing(protocol, contenders, range(first_seed, first_seed + seeds), store, pool, "compare")
        comparison = _comparison(store, algos, target, failures)
        if comparison.runs:
            n_seeds = max(seeds, *(seed - first_seed + 1 for _, seed in store.runs))
            flags = {"--seeds": n_seeds, "--first-seed": first_seed, "--target": target, "--tuned": tuned, "-f": folder}
            _write_outputs(store.path, protocol, comparison, _command(protocol, algos, flags))
    return comparison


def _contenders(algos: Sequence[str], env_id: str, tuned: Path | None) -> list[Contender]:
    if isinstance(algos, str) or not algos or len(set(algos)) < len(algos):
        raise ValueError(f"algos must be a list of different algorithms, not {algos!r}")
    contenders = [resolve(label, env_id, tuned) for label in algos]
    if tuned and not any((tuned / f"{contender.algo}.yml").is_file() for contender in contenders):
        raise ValueError(f"{tuned} has no tuned settings for these algorithms, such as {contenders[0].algo}.yml")
    return contenders


def _comparison(store: Folder, labels: Sequence[str], target: float | None, failures: list[str]) -> Comparison:
    runs = {label: found for label in labels if (found := store.runs_of(label))}
    reference = "ppo" if "ppo" in labels else labels[-1]
    summaries = {
        label: summarize(own, [] if label == reference else runs.get(reference, []), target) for label, own in runs.items()
    }
    return Comparison(runs, summaries, reference, target, failures)


def _write_outputs(path: Path, protocol: Protocol, comparison: Comparison, command: str) -> None:
    write_whole(path / "results.csv", results_csv(protocol.env, (run for runs in comparison.runs.values() for run in runs)))
    wide, narrow = (plots.curves(protocol.env, comparison.runs, comparison.target, stacked) for stacked in (False, True))
    write_whole(path / "curves.png", wide)
    page = report_page(protocol, comparison.runs, comparison.rows(), (wide, narrow), comparison.failures, command)
    write_whole(path / "report.html", page)


def _command(protocol: Protocol, algos: Sequence[str], flags: dict[str, Any]) -> str:
    all_flags = {
        "--env": protocol.env,
        "--algos": list(algos),
        "-n": protocol.n_timesteps,
        "--n-evaluations": protocol.n_evaluations,
        "--eval-episodes": protocol.eval_episodes,
        "--gym-packages": protocol.gym_packages,
        "--env-kwargs": [f"{key}:{value!r}" for key, value in protocol.env_kwargs.items()],
        "--device": protocol.device,
    }
    words = ["sb3-reinforce", "compare"]
    for flag, value in (all_flags | flags).items():
        if value not in (None, []):
            words += [flag, *map(str, value if isinstance(value, list) else [value])]
    return shlex.join(words)
