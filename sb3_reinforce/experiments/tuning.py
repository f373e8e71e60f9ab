"""``tune``: one search for each algorithm, then a final on fresh seeds, since the best single trial is mostly luck."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import optuna
import yaml
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER

from sb3_reinforce.arguments import check_name, count
from sb3_reinforce.experiments import plots
from sb3_reinforce.experiments.contenders import Contender, Field, field_on
from sb3_reinforce.experiments.folder import Folder, max_eval_steps_of, open_folder
from sb3_reinforce.experiments.keeping import Keep
from sb3_reinforce.experiments.protocol import Protocol, names_of
from sb3_reinforce.experiments.results import cut_notes
from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.experiments.schedule import ProgressBar, open_workers, run_missing
from sb3_reinforce.experiments.statistics import interquartile_mean
from sb3_reinforce.experiments.tables import aligned, score_text
from sb3_reinforce.experiments.trials import Trials
from sb3_reinforce.support.files import write_whole
from sb3_reinforce.support.jobs import Workers
from sb3_reinforce.support.passwords import without_password
from sb3_reinforce.zoo.search import Search, run_searches, why_no_result
from sb3_reinforce.zoo.settings import steps_per_action
from sb3_reinforce.zoo.storage import open_storage, sqlite_url

FIRST_FINAL_SEED = 2_000_000


@dataclass(frozen=True)
class Tuning:
    """What ``tune`` found on one env, by algorithm. ``print`` shows its table."""

    studies: dict[str, optuna.Study]
    #: Each finalist's runs on the fresh seeds, the winner first.
    finals: dict[str, list[list[Run]]]
    #: A line for each run that failed, and for each search that gave no result.
    failures: list[str]
    #: A line for each finalist with evaluation episodes that were cut.
    cuts: list[str]

    @property
    def winners(self) -> dict[str, Contender]:
        return {algo: ranked[0][0].contender for algo, ranked in self.finals.items()}

    def __str__(self) -> str:
        rows = [["Algorithm", "Settings", "Final return (IQM)", "Mean of curve", "Fresh seeds", ""]]
        for algo, ranked in self.finals.items():
            for runs in ranked:
                remark = "winner" if runs is ranked[0] else ""
                rows.append([algo, runs[0].contender.source, *map(score_text, _merit(runs)), str(len(runs)), remark])
        return "\n".join([aligned(rows), *self.cuts])


@dataclass(frozen=True)
class Tunings:
    """What ``tune`` found on a list of envs."""

    by_env: dict[str, Tuning]

    @property
    def failures(self) -> list[str]:
        return [failure for tuning in self.by_env.values() for failure in tuning.failures]

    def __str__(self) -> str:
        return "\n\n".join(f"{env_id}\n{tuning}" for env_id, tuning in self.by_env.items())


def tune(
    env: str | Sequence[str],
    algos: Sequence[str],
    n_timesteps: int | None,
    folder: str | Path,
    *,
    seconds: float | None = None,
    n_trials: int = 50,
    n_finalists: int = 3,
    seeds: int = 3,
    sampler_seed: int = 0,
    storage: str | None = None,
    n_evaluations: int = 6,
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
    """Run what the searches still lack, and write ``<algo>.yml`` and ``search.png`` to ``folder``.

    The arguments that are not listed here are those of ``compare``. Models and logs are kept of the final only.

    :param algos: zoo names. Overrides, as in ``"reinforce:gamma=1"``, hold in every trial
    :param n_trials: trials for each algorithm, pruned ones included
    :param n_finalists: how many of the best trials are run again, beside the shipped settings
    :param seeds: on how many fresh seeds
    :param sampler_seed: the seed of the search itself
    :param storage: an Optuna URL; by default the SQLite file ``study.db`` in ``folder``
    :return: a ``Tuning`` for one env's name, and ``Tunings`` for a list
    """
    env_ids = names_of("envs", [env] if isinstance(env, str) else env)
    labels = names_of("algorithms", algos)
    for name, value in {"n_trials": n_trials, "n_finalists": n_finalists, "seeds": seeds}.items():
        count(1).check(name, value)
    if max_eval_steps is None:
        max_eval_steps = max_eval_steps_of(Path(folder))
    common = Protocol(
        "", n_timesteps, n_evaluations, eval_episodes, env_kwargs or {}, list(gym_packages), device, seconds, max_eval_steps
    )
    fields = [field_on(replace(common, env=env_id), labels) for env_id in env_ids]
    names = names_of("algorithms", [contender.algo for contender in fields[0][1]])
    for name in names:
        check_name("algorithm with a search space", name, HYPERPARAMS_SAMPLER)
    keep = Keep.asked(folder, keep_models, tensorboard_log)

    description = {"command": "tune", "storage": _checked_storage(storage, scheduler)} | common.identity()
    outputs = ["study.db", "search.png", *(f"{name}.yml" for name in names)]
    protocols = [protocol for protocol, _ in fields]
    with open_workers(workers, scheduler, device) as pool, open_folder(Path(folder), description, protocols, outputs) as store:
        storage = storage or sqlite_url(store.path / "study.db")
        studies = [Trials(protocol, each, storage, n_trials, sampler_seed) for protocol, shipped in fields for each in shipped]
        search_failures = _search(studies, pool)

        finals = [(protocol, _finalists(protocol, studies, n_finalists, store)) for protocol in protocols]
        final_seeds = range(FIRST_FINAL_SEED, FIRST_FINAL_SEED + seeds)
        final_failures = run_missing(finals, final_seeds, store, pool, keep, "final")

        by_env = {}
        for protocol, finalists in finals:
            own = {each.shipped.algo: each.study for each in studies if each.protocol is protocol}
            runs = _runs_on((protocol, finalists), final_seeds, store)
            failures = search_failures[protocol.env] + final_failures[protocol.env]
            by_env[protocol.env] = Tuning(own, _ranked(runs), failures, cut_notes(runs, max_eval_steps))
        _write_settings(store.path, names, protocols, by_env)
        write_whole(store.path / "search.png", plots.search({each.study.study_name: each.study for each in studies}))
    return by_env[env] if isinstance(env, str) else Tunings(by_env)


def _checked_storage(storage: str | None, scheduler: str | None) -> str | None:
    """The storage as the folder notes it: without its user, password and options."""
    if scheduler and (not storage or storage.startswith("sqlite") or storage.endswith(".log")):
        raise ValueError("With a scheduler, storage must be a database that every worker can reach, such as postgresql://...")
    if not storage:
        return None
    open_storage(storage)  # a wrong URL fails here, before the folder is bound to it
    return without_password(storage).rpartition("@")[2].partition("?")[0]


def _search(studies: list[Trials], workers: Workers) -> dict[str, list[str]]:
    """Run the missing trials, and return for each env a line for each failure."""
    failures: dict[str, list[str]] = {each.protocol.env: [] for each in studies}
    by_search = {each.search: each for each in studies}

    def on_end(search: Search, number: int, error: BaseException | None) -> None:
        algo, env_id = by_search[search].shipped.algo, by_search[search].protocol.env
        if error:
            failures[env_id].append(progress.report_failure(f"On {env_id}, {algo} trial {number}", error))
        progress.update()

    with ProgressBar("search", sum(search.n_missing() for search in by_search)) as progress:
        run_searches(list(by_search), workers, on_end, waits=True)
    for each in studies:
        if not each.best(1):
            verdict = f"Every trial of {each.shipped.algo} was pruned or failed on {each.protocol.env}, so it has no winner."
            failures[each.protocol.env].append(verdict + why_no_result(each.study))
    return failures


def _finalists(protocol: Protocol, studies: list[Trials], n_finalists: int, store: Folder) -> list[Contender]:
    finalists = []
    for each in studies:
        if each.protocol is protocol and (best := each.best(n_finalists)):
            finalists += [replace(each.shipped, source=f"shipped: {each.shipped.source}"), *best]
    store.check_settings(protocol.env, finalists)
    return finalists


def _runs_on(field: Field, seeds: range, store: Folder) -> dict[str, list[Run]]:
    """By label. An earlier command may have run more seeds, but only of its own finalists."""
    protocol, finalists = field
    return {each.label: [run for run in store.runs_of(protocol.env, each.label) if run.seed in seeds] for each in finalists}


def _merit(runs: list[Run]) -> tuple[float, float]:
    """The final return and, to part equals, the mean of the whole curve."""
    return float(interquartile_mean([run.returns[-1] for run in runs])), fmean(fmean(run.returns) for run in runs)


def _ranked(runs_by_label: dict[str, list[Run]]) -> dict[str, list[list[Run]]]:
    """By algorithm. Settings that failed on a seed rank below those that did not."""
    finals: dict[str, list[list[Run]]] = {}
    for runs in filter(None, runs_by_label.values()):
        finals.setdefault(runs[0].contender.algo, []).append(runs)
    for finalists in finals.values():
        finalists.sort(key=lambda runs: (len(runs), _merit(runs)), reverse=True)
    return finals


def _write_settings(path: Path, algos: list[str], protocols: list[Protocol], by_env: dict[str, Tuning]) -> None:
    """A file for each algorithm, with an entry for each env on which it has a winner."""
    for algo in algos:
        entries = [_entry(each, by_env[each.env].finals[algo][0]) for each in protocols if algo in by_env[each.env].finals]
        if entries:
            write_whole(path / f"{algo}.yml", "\n".join(entries))


def _entry(protocol: Protocol, runs: list[Run]) -> str:
    winner = runs[0].contender
    n_timesteps = math.ceil(median(run.timesteps[-1] for run in runs) / steps_per_action(winner.settings))
    entry = {"policy": winner.settings["policy"], "n_timesteps": n_timesteps} | winner.settings
    if protocol.env_kwargs:
        entry["env_kwargs"] = protocol.env_kwargs
    return f"# {' '.join(winner.source.split())}\n{yaml.safe_dump({protocol.env: entry}, sort_keys=False, width=200)}"
