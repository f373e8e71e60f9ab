"""``train -optimize`` and ``--trial-id``: the zoo's flags and report, on our driver."""

import contextlib
import copy
import io
import math
import pickle
import sys
import time
import uuid
from pathlib import Path

import optuna
import torch as th
from gymnasium import spaces
from optuna.trial import TrialState
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from sb3_reinforce.arguments import check_name
from sb3_reinforce.support.files import write_whole
from sb3_reinforce.support.jobs import LocalWorkers
from sb3_reinforce.support.resources import torch_threads
from sb3_reinforce.zoo import search
from sb3_reinforce.zoo.divergence import Diverged, noting_divergence
from sb3_reinforce.zoo.drawing import draw_settings, drawn_settings
from sb3_reinforce.zoo.evaluation import Scores
from sb3_reinforce.zoo.machine import usable_seed
from sb3_reinforce.zoo.manager import Manager
from sb3_reinforce.zoo.registration import register_with_packages
from sb3_reinforce.zoo.settings import Settings
from sb3_reinforce.zoo.storage import open_storage


class SearchingManager(Manager):
    """The manager behind ``sb3-reinforce train``."""

    def find_settings(self) -> Settings:
        """The env's entry, then the values of ``--trial-id``, then ``-params``."""
        settings = super().find_settings()
        if self.trial_id is None:
            return settings
        if not (self.storage and self.study_name):
            raise ValueError("--trial-id needs --storage and --study-name")
        try:
            trial = optuna.load_study(study_name=self.study_name, storage=open_storage(self.storage)).trials[self.trial_id]
            settings = drawn_settings(self.algo, trial.params, settings)
        except (KeyError, IndexError) as error:
            raise ValueError(f"Found no trial {self.trial_id} of {self.algo} in study {self.study_name!r}") from error
        return settings | self.params()

    def setup_experiment(self) -> tuple[BaseAlgorithm, Settings] | None:
        """For a search, only see that the settings and the sampler can be built."""
        if not self.optimize_hyperparameters:
            return super().setup_experiment()
        check_name("algorithm with a search space", self.algo, HYPERPARAMS_SAMPLER)
        self.create_sampler(self.sampler)
        self.base_settings, self.tensorboard_log = self.find_settings(), None
        probe = copy.copy(self)
        probe.vec_env_class = DummyVecEnv
        with torch_threads(1):  # a forked worker hangs in OpenMP if its parent has started OpenMP's threads
            env = probe.build(self.base_settings).get_env()
        assert env is not None
        env.close()
        self.is_continuous, self.n_timesteps = isinstance(env.action_space, spaces.Box), probe.n_timesteps
        self.n_evaluations = self.n_evaluations or max(1, self.n_timesteps // 100_000)
        return None

    def hyperparameters_optimization(self) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = self.storage or f"{self.log_path}study_{self.env_name}_{uuid.uuid4().hex[:8]}.log"
        study = search.open_study(storage, self.study_name)
        if study.user_attrs.get("env_id", self.env_name.gym_id) != self.env_name.gym_id:
            raise ValueError(f"The study {study.study_name} is of {study.user_attrs['env_id']}: use another --study-name")
        study.set_user_attr("env_id", self.env_name.gym_id)
        if "command" not in study.user_attrs:
            study.set_user_attr("command", self.command)
        print(f"Study {study.study_name}. Sampler: {self.sampler} - Pruner: {self.pruner}")

        self.n_threads = th.get_num_threads() if self.n_jobs == 1 else max(1, self.args.num_threads)
        recipe = search.Recipe(self.objective, self._sampler_for, self.create_pruner(self.pruner))
        if self.max_total_trials is None:
            share = search.Search(study, storage, recipe, self.n_trials, counts_others=False)
        else:
            share = search.Search(study, storage, recipe, self.max_total_trials)
        errors = []

        def on_end(_: search.Search, number: int, error: BaseException | None) -> None:
            trial = study.get_trials(deepcopy=False)[number]
            if error:
                errors.append(f"{type(error).__name__}: {error}")
                print(f"Trial {number} failed: {errors[-1]}", file=sys.stderr)
            else:
                print(f"Trial {number}: {trial.state.name.lower()}, value {trial.value}, {trial.params}")

        with contextlib.suppress(KeyboardInterrupt), LocalWorkers(self.n_jobs) as workers:  # as in the zoo, Ctrl-C reports
            search.run_searches([share], workers, on_end, waits=False)
        self._report(study)
        if errors:
            raise ValueError(f"{len(errors)} trial(s) failed, the last with {errors[-1]}")

    def objective(self, trial: optuna.Trial) -> float:
        """Runs in a worker, on its own copy of this manager."""
        register_with_packages(self.args.gym_packages)
        self.seed = self._seed_of(trial.number)
        if self.verbose < 2:  # as in the zoo, a trial is quiet
            self.verbose = 0
        if self.vec_env_class is SubprocVecEnv:  # a forked worker cannot use its parent's fork server
            self.vec_env_kwargs = {"start_method": "spawn"}
        model = self.build(draw_settings(self.algo, trial, self.base_settings, self.is_continuous) | self.params())
        folder = Path(self.optimization_log_path, f"trial_{trial.number}") if self.optimization_log_path else None
        evaluations = self.create_evaluations(self.n_timesteps // self.n_evaluations, folder)

        def report(history: list[Scores]) -> bool:
            if not math.isfinite(history[-1].mean):
                raise Diverged(f"An evaluation returned {history[-1].mean}")
            is_last = len(history) >= self.n_evaluations
            if not search.goes_on(trial, history[-1].mean, len(history)) and not is_last:
                raise optuna.TrialPruned
            return not is_last  # or a large batch would go on beyond the budget

        evaluations.goes_on = report
        self.callbacks.append(evaluations)
        output = contextlib.redirect_stdout(sys.stdout if self.verbose else io.StringIO())
        with output, contextlib.closing(evaluations.env), torch_threads(self.n_threads), noting_divergence(model):
            self.learn(model)
        if not evaluations.history:
            raise ValueError("Training ended before the first evaluation")
        return evaluations.history[-1].mean

    def _seed_of(self, number: int) -> int:
        return usable_seed(self.seed + 1_000_003 * number)

    def _sampler_for(self, number: int) -> optuna.samplers.BaseSampler:
        seeded = copy.copy(self)
        seeded.seed = self._seed_of(number)
        return seeded.create_sampler(self.sampler)

    def _report(self, study: optuna.Study) -> None:
        states = [trial.state for trial in study.trials]
        if states and all(state == TrialState.PRUNED for state in states):
            raise ValueError(
                f"Every one of the {len(states)} trials was pruned, so there is no best one.{search.why_no_result(study)}"
            )
        print(f"Number of finished trials: {sum(state.is_finished() for state in states)}")
        if TrialState.COMPLETE not in states:
            return
        best = study.best_trial
        print(f"Best trial: {best.number}", f"Value: {best.value}", "Params:", sep="\n")
        for key, value in (best.params | best.user_attrs).items():
            print(f"    {key}: {value}")

        name = (
            f"report_{self.env_name}_{self.n_trials}-trials-{self.n_timesteps}-{self.sampler}-{self.pruner}_{int(time.time())}"
        )
        print(f"Writing report to {Path(self.log_path, name)}")
        Path(self.log_path).mkdir(parents=True, exist_ok=True)
        write_whole(Path(self.log_path, f"{name}.csv"), study.trials_dataframe().to_csv())
        write_whole(Path(self.log_path, f"{name}.pkl"), pickle.dumps(_in_memory(study)))
        if not self.no_optim_plots:
            with contextlib.suppress(ValueError, ImportError, RuntimeError):  # as in the zoo; they need plotly
                optuna.visualization.plot_optimization_history(study).show()
                optuna.visualization.plot_param_importances(study).show()


def _in_memory(study: optuna.Study) -> optuna.Study:
    """A copy that stands alone: the study itself would be pickled with its storage's password."""
    copied = optuna.create_study(study_name=study.study_name, direction=study.direction)
    copied.add_trials(study.trials)
    for key, value in study.user_attrs.items():
        copied.set_user_attr(key, value)
    return copied
