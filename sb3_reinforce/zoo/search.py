"""``train -optimize``: the zoo's search, in processes and with distinct trials."""

import copy
import uuid
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER

from sb3_reinforce.arguments import check_name
from sb3_reinforce.support.jobs import LocalWorkers
from sb3_reinforce.zoo.manager import Manager
from sb3_reinforce.zoo.registration import register_with_packages


def open_storage(location: str) -> Any:
    """An Optuna URL or, as in the zoo, a journal file whose name ends in ``.log``."""
    if not location.endswith(".log"):
        return location
    Path(location).parent.mkdir(parents=True, exist_ok=True)
    return JournalStorage(JournalFileBackend(location))


class SearchingManager(Manager):
    """The manager behind ``sb3-reinforce train``."""

    _study: optuna.Study | None = None

    def objective(self, trial: optuna.Trial) -> float:
        self._study = trial.study
        # Seeded by its number, a trial differs from every other, even if two commands share a study and a seed.
        manager = copy.copy(self)
        manager.seed = (self.seed + 1_000_003 * trial.number) % 2**31
        trial.study.sampler = manager._create_sampler(self.sampler)
        # The zoo gives VecNormalize the file's gamma, but the trial's when the trial is trained again.
        flags = {"using_her_replay_buffer": False, "her_kwargs": {}}
        sampled = HYPERPARAMS_SAMPLER[self.algo](trial, self.n_actions, 1 if self.algo == "ars" else self.n_envs, flags)
        if "gamma" in sampled:
            manager.normalize_kwargs = self.normalize_kwargs | {"gamma": sampled["gamma"]}
        return Manager.objective(manager, trial)

    def hyperparameters_optimization(self) -> None:
        check_name("algorithm with a search space", self.algo, HYPERPARAMS_SAMPLER)
        if self.n_jobs != 1:
            self._search_in_processes()
            self.max_total_trials = 0  # leaves the zoo only the report to write
        try:
            super().hyperparameters_optimization()
        except ValueError as error:
            trials = self._study.trials if self._study else []
            if trials and all(trial.state == TrialState.PRUNED for trial in trials):
                raise ValueError(f"Every one of the {len(trials)} trials was pruned, so there is no best one") from error
            raise

    def _open_study(self) -> optuna.Study:
        assert self.storage is not None
        return optuna.create_study(
            storage=open_storage(self.storage),
            study_name=self.study_name,
            pruner=self._create_pruner(self.pruner),
            direction="maximize",
            load_if_exists=True,
        )

    def _search_in_processes(self) -> None:
        self.storage = self.storage or f"{self.log_path}study_{self.env_name}_{uuid.uuid4().hex[:8]}.log"
        study = self._open_study()
        self.study_name = study.study_name
        n_trials = self.n_trials
        if self.max_total_trials is not None:
            n_trials = self.max_total_trials - sum(trial.state != TrialState.FAIL for trial in study.trials)
        try:
            with LocalWorkers(self.n_jobs) as workers:
                for _, outcome in workers.run((number, partial(_run_one_trial, self)) for number in range(n_trials)):
                    outcome.result()
        except KeyboardInterrupt:
            pass  # as in the zoo, the finished trials are reported
        self._study = study


def _run_one_trial(manager: SearchingManager) -> None:
    register_with_packages(manager.args.gym_packages)
    manager._open_study().optimize(manager.objective, n_trials=1)
