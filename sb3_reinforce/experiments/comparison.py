"""``compare``: several algorithms on the same envs, seeds, budget and evaluation points."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from sb3_reinforce.arguments import count, number
from sb3_reinforce.experiments.aggregate import aggregate
from sb3_reinforce.experiments.contenders import field_on
from sb3_reinforce.experiments.folder import Folder, max_eval_steps_of, open_folder
from sb3_reinforce.experiments.keeping import Keep
from sb3_reinforce.experiments.protocol import Protocol, names_of
from sb3_reinforce.experiments.report import OUTPUTS, write_outputs
from sb3_reinforce.experiments.results import Comparison, Comparisons, cut_notes
from sb3_reinforce.experiments.schedule import open_workers, run_missing
from sb3_reinforce.experiments.statistics import summarize


def compare(
    env: str | Sequence[str],
    algos: Sequence[str],
    n_timesteps: int | None,
    folder: str | Path,
    *,
    seconds: float | None = None,
    seeds: int = 10,
    first_seed: int = 0,
    target: float | Sequence[float] | None = None,
    tuned: str | Path | None = None,
    n_evaluations: int = 20,
    eval_episodes: int = 10,
    max_eval_steps: int | None = None,
    keep_models: bool = False,
    tensorboard_log: str | Path | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    gym_packages: Sequence[str] = (),
    env_kwargs: dict[str, Any] | None = None,
    device: str = "cpu",
) -> Any:
    """Run what ``folder`` still lacks, and write ``results.csv``, ``curves.png`` and ``report.html`` there.

    :param env: the name of a registered env, or a list of them
    :param algos: zoo names, each with optional overrides: ``"reinforce:baseline=mean,gamma=0.98"``, ``"ppo:defaults"``
    :param n_timesteps: the step budget of each run, or None with ``seconds``
    :param seconds: the budget of training time of each run
    :param seeds: how many seeds to run, counted from ``first_seed``
    :param target: the return to reach, one for each env; by default the env's reward threshold
    :param tuned: a folder of ``tune``, whose winners replace the shipped settings
    :param n_evaluations: at how many evenly spaced points a run is scored
    :param eval_episodes: episodes in each evaluation
    :param max_eval_steps: where they are cut on an env with no time limit; by default 100,000, or as the folder was begun
    :param keep_models: save each run's final model under ``folder/models``, for ``enjoy``
    :param tensorboard_log: a folder for each run's TensorBoard log
    :param workers: local processes
    :param scheduler: the address of a Dask scheduler, to use in place of local processes
    :param gym_packages: modules to import, which register envs
    :param env_kwargs: arguments for every env
    :param device: the torch device of every run
    :return: a ``Comparison`` for one env's name, and ``Comparisons`` for a list
    """
    env_ids = names_of("envs", [env] if isinstance(env, str) else env)
    labels = names_of("algorithms", algos)
    count(1).check("seeds", seeds)
    count(0).check("first_seed", first_seed)
    if max_eval_steps is None:
        max_eval_steps = max_eval_steps_of(Path(folder))
    common = Protocol(
        "", n_timesteps, n_evaluations, eval_episodes, env_kwargs or {}, list(gym_packages), device, seconds, max_eval_steps
    )
    fields = [field_on(replace(common, env=env_id), labels, Path(tuned) if tuned else None) for env_id in env_ids]
    targets = _targets(env_ids, target)
    keep = Keep.asked(folder, keep_models, tensorboard_log)

    description = {"command": "compare", "first_seed": first_seed} | common.identity()
    protocols = [protocol for protocol, _ in fields]
    with open_workers(workers, scheduler, device) as pool, open_folder(Path(folder), description, protocols, OUTPUTS) as store:
        if left_out := sorted({label for _, label, _ in store.runs}.difference(labels)):
            raise ValueError(
                f"{folder} holds results of {left_out[0]} too: name it among the algorithms, or use another folder"
            )
        for protocol, contenders in fields:
            contenders[:] = [store.as_started(protocol.env, contender) for contender in contenders]
            store.check_settings(protocol.env, contenders)
        failures = run_missing(fields, range(first_seed, first_seed + seeds), store, pool, keep, "compare")
        found = _comparisons(store, labels, targets, failures, max_eval_steps)
        if store.runs:
            n_seeds = max(seeds, *(seed - first_seed + 1 for _, _, seed in store.runs))
            flags = {"--env": env_ids, "--algos": labels, "--seeds": n_seeds, "--first-seed": first_seed, "--tuned": tuned}
            flags |= {"--target": None if target is None else list(targets.values()), "-f": folder}
            write_outputs(store.path, common, found, _command(common, flags))
    return found.by_env[env] if isinstance(env, str) else found


def _targets(env_ids: list[str], target: float | Sequence[float] | None) -> dict[str, float | None]:
    if target is None:
        return {env_id: gym.spec(env_id).reward_threshold for env_id in env_ids}
    targets = list(target) if isinstance(target, Sequence) else [target]
    for each in targets:
        number(math.isfinite, "a number").check("target", each)
    if len(targets) != len(env_ids):
        raise ValueError(f"target needs a number for each of the {len(env_ids)} env(s), not {target!r}")
    return dict(zip(env_ids, targets, strict=True))


def _comparisons(
    store: Folder, labels: list[str], targets: dict[str, float | None], failures: dict[str, list[str]], max_eval_steps: int
) -> Comparisons:
    reference = "ppo" if "ppo" in labels else labels[-1]
    by_env = {}
    for env_id, target in targets.items():
        runs = {label: found for label in labels if (found := store.runs_of(env_id, label))}
        summaries = {
            label: summarize(own, [] if label == reference else runs.get(reference, []), target) for label, own in runs.items()
        }
        by_env[env_id] = Comparison(runs, summaries, reference, target, failures[env_id], cut_notes(runs, max_eval_steps))
    runs_by_env = {env_id: comparison.runs for env_id, comparison in by_env.items() if comparison.runs}
    return Comparisons(by_env, aggregate(runs_by_env, labels, reference) if len(runs_by_env) > 1 else {}, reference)


def _command(protocol: Protocol, flags: dict[str, Any]) -> str:
    protocol_flags = {
        "-n": protocol.n_timesteps,
        "--seconds": protocol.seconds,
        "--n-evaluations": protocol.n_evaluations,
        "--eval-episodes": protocol.eval_episodes,
        "--max-eval-steps": protocol.max_eval_steps,
        "--gym-packages": protocol.gym_packages,
        "--env-kwargs": [f"{key}:{value!r}" for key, value in protocol.env_kwargs.items()],
        "--device": protocol.device,
    }
    words = ["sb3-reinforce", "compare"]
    for flag, value in (flags | protocol_flags).items():
        if value not in (None, []):
            words += [flag, *map(str, value if isinstance(value, list) else [value])]
    return shlex.join(words)
