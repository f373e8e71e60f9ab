"""``tune``: one search for each algorithm, then a final on fresh seeds, since the best single trial is mostly luck."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym
import optuna
import yaml
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER

from sb3_reinforce.arguments import check_name, count
from sb3_reinforce.experiments import plots
from sb3_reinforce.experiments.contenders import Contender, resolve
from sb3_reinforce.experiments.folder import Folder, max_eval_steps_of, open_folder
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.experiments.schedule import ProgressBar, open_workers, run_missing
from sb3_reinforce.experiments.statistics import interquartile_mean
from sb3_reinforce.experiments.tables import aligned, score_text
from sb3_reinforce.experiments.trials import Search
from sb3_reinforce.support.files import write_whole
from sb3_reinforce.support.jobs import Workers
from sb3_reinforce.zoo.search import open_storage

FIRST_FINAL_SEED = 2_000_000


@dataclass(frozen=True)
class Tuning:
    """What ``tune`` found, by algorithm. ``print`` shows its table."""

    studies: dict[str, optuna.Study]
    #: Each finalist's runs on the fresh seeds, the winner first.
    finals: dict[str, list[list[Run]]]
    #: A line for each run that failed, and for each search that gave no result.
    failures: list[str]

    @property
    def winners(self) -> dict[str, Contender]:
        return {algo: ranked[0][0].contender for algo, ranked in self.finals.items()}

    def __str__(self) -> str:
        rows = [["Algorithm", "Settings", "Final return (IQM)", "Mean of curve", "Fresh seeds", ""]]
        for algo, ranked in self.finals.items():
            for runs in ranked:
                remark = "winner" if runs is ranked[0] else ""
                rows.append([algo, runs[0].contender.source, *map(score_text, _merit(runs)), str(len(runs)), remark])
        return aligned(rows)


def tune(
    env: str,
    algos: Sequence[str],
    n_timesteps: int,
    folder: str | Path,
    *,
    n_trials: int = 50,
    n_finalists: int = 3,
    seeds: int = 3,
    sampler_seed: int = 0,
    storage: str | None = None,
    n_evaluations: int = 6,
    eval_episodes: int = 10,
    workers: int = 1,
    scheduler: str | None = None,
    gym_packages: Sequence[str] = (),
    env_kwargs: dict[str, Any] | None = None,
    device: str = "cpu",
) -> Tuning:
    """Run what the searches still lack, and write ``<algo>.yml`` and ``search.png`` to ``folder``.

    The arguments that are not listed here are those of ``compare``.

    :param algos: zoo names. Overrides, as in ``"reinforce:gamma=1"``, hold in every trial
    :param n_trials: trials for each algorithm, pruned ones included
    :param n_finalists: how many of the best trials are run again, beside the shipped settings
    :param seeds: on how many fresh seeds
    :param sampler_seed: the seed of the search itself
    :param storage: an Optuna URL; by default the SQLite file ``study.db`` in ``folder``
    """
    protocol = Protocol(env, n_timesteps, n_evaluations, eval_episodes, env_kwargs or {}, list(gym_packages), device)
    protocol = replace(protocol, max_eval_steps=max_eval_steps_of(Path(folder)))
    protocol.check()
    for name, value in {"n_trials": n_trials, "n_finalists": n_finalists, "seeds": seeds}.items():
        count(1).check(name, value)
    shipped = [resolve(label, env, env_kwargs=env_kwargs) for label in algos]
    if not shipped or len({contender.algo for contender in shipped}) < len(shipped):
        raise ValueError(f"algos must be a list of different algorithms, not {algos!r}")
    for contender in shipped:
        check_name("algorithm with a search space", contender.algo, HYPERPARAMS_SAMPLER)
    if scheduler and (not storage or storage.startswith("sqlite") or storage.endswith(".log")):
        raise ValueError("With a scheduler, storage must be a database that every worker can reach, such as postgresql://...")
    with gym.make(env, **protocol.env_kwargs) as sample:
        continuous = isinstance(sample.action_space, gym.spaces.Box)

    if storage:
        optuna.get_all_study_names(open_storage(storage))  # a wrong URL fails here, before the folder is bound to it
    # The storage is noted without its user and password.
    description = {
        "command": "tune",
        "storage": storage and storage.rpartition("@")[2].partition("?")[0],
    } | protocol.identity()
    outputs = ["study.db", "search.png", *(f"{contender.algo}.yml" for contender in shipped)]
    with open_workers(workers, scheduler) as pool, open_folder(Path(folder), description, [protocol], outputs) as store:
        storage = storage or f"sqlite:///{store.path.resolve() / 'study.db'}"
        searches = [Search(protocol, contender, storage, sampler_seed, continuous) for contender in shipped]
        failures = _search(searches, n_trials, pool)

        finalists: list[Contender] = []
        for search in searches:
            if best := search.best_trials(n_finalists):
                finalists += [
                    replace(search.shipped, source=f"shipped: {search.shipped.source}"),
                    *map(search.contender, best),
                ]
            else:
                failures.append(_no_result(search))
        store.check_settings(env, finalists)
        final_seeds = range(FIRST_FINAL_SEED, FIRST_FINAL_SEED + seeds)
        failures += run_missing([(protocol, finalists)], final_seeds, store, pool, "final")[env]
        tuning = Tuning({search.shipped.algo: search.study for search in searches}, _ranked(env, finalists, store), failures)

        for algo, winner in tuning.winners.items():
            write_whole(store.path / f"{algo}.yml", _settings_file(protocol, winner))
        write_whole(store.path / "search.png", plots.search(tuning.studies))
    return tuning


def _search(searches: list[Search], n_trials: int, workers: Workers) -> list[str]:
    failures = []
    with ProgressBar("search", sum(search.n_missing(n_trials) for search in searches)) as progress:
        for (search, trial), outcome in workers.run(chain.from_iterable(search.jobs(n_trials) for search in searches)):
            if error := search.record(trial, outcome):
                failures.append(progress.report_failure(f"{search.shipped.algo} trial {trial.number}", error))
            progress.update()
    return failures


def _no_result(search: Search) -> str:
    errors = [trial.user_attrs["error"] for trial in search.study.trials if "error" in trial.user_attrs]
    cause = f" The last error: {' '.join(errors[-1].split())}" if errors else ""
    return f"Every trial of {search.shipped.algo} was pruned or failed, so it has no winner.{cause}"


def _merit(runs: list[Run]) -> tuple[float, float]:
    """The final return and, to part equals, the mean of the whole curve."""
    return float(interquartile_mean([run.returns[-1] for run in runs])), fmean(fmean(run.returns) for run in runs)


def _ranked(env_id: str, finalists: list[Contender], store: Folder) -> dict[str, list[list[Run]]]:
    """Settings that failed on a seed rank below those that did not."""
    finals: dict[str, list[list[Run]]] = {}
    all_runs = filter(None, (store.runs_of(env_id, contender.label) for contender in finalists))
    for runs in sorted(all_runs, key=lambda runs: (len(runs), _merit(runs)), reverse=True):
        finals.setdefault(runs[0].contender.algo, []).append(runs)
    return {contender.algo: finals[contender.algo] for contender in finalists if contender.algo in finals}


def _settings_file(protocol: Protocol, winner: Contender) -> str:
    entry = {"policy": "MlpPolicy", "n_timesteps": protocol.n_timesteps} | winner.settings
    if protocol.env_kwargs:
        entry["env_kwargs"] = protocol.env_kwargs
    return f"# {' '.join(winner.source.split())}\n{yaml.safe_dump({protocol.env: entry}, sort_keys=False, width=200)}"
