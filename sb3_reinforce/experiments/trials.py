"""One algorithm's study on one env: what it was begun with, what a trial does, and which trials are the best."""

from functools import partial
from statistics import fmean

import gymnasium as gym
import optuna
from optuna.trial import FrozenTrial, TrialState

from sb3_reinforce.experiments import format_1
from sb3_reinforce.experiments.contenders import Contender, parse_label, plain
from sb3_reinforce.experiments.fingerprint import refuse_changed_env
from sb3_reinforce.experiments.folder import refuse_changes
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import Run, run
from sb3_reinforce.zoo.drawing import draw_settings
from sb3_reinforce.zoo.registration import register_with_packages
from sb3_reinforce.zoo.search import Recipe, Search, goes_on, open_study

# Far from the seeds that ``compare`` uses by default, so that no result comes from a seed that was tuned on.
FIRST_TRIAL_SEED = 1_000_000
N_STARTUP_TRIALS = 8


class Trials:
    """The study of one algorithm, around its ``shipped`` settings."""

    def __init__(self, protocol: Protocol, shipped: Contender, storage: str, n_trials: int, seed: int) -> None:
        self.protocol, self.shipped = protocol, shipped
        self.study = open_study(storage, f"{shipped.algo}-{protocol.env}")
        self._bind_study()
        env = protocol.make_env()
        env.close()
        objective = partial(_objective, protocol, self.shipped, isinstance(env.action_space, gym.spaces.Box))
        pruner = optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=_report_steps(protocol)[-1] // 3)
        self.search = Search(self.study, storage, Recipe(objective, partial(_sampler, seed), pruner), n_trials)

    def _bind_study(self) -> None:
        """Note the experiment in the study, or refuse a study that was begun with another."""
        stored, name = self.study.user_attrs.get("experiment", {}), self.study.study_name
        has_begun = any(trial.state != TrialState.FAIL for trial in self.study.get_trials(deepcopy=False))
        if has_begun and stored.get("algo") == self.shipped.label:
            self.shipped = self.shipped.as_started(stored["settings"])
        asked = {"env": self.protocol.env, "algo": self.shipped.label, "settings": self.shipped.settings}
        asked |= self.protocol.identity()
        fingerprint = self.protocol.fingerprint()
        if has_begun:
            is_format_1 = "seconds" not in stored
            refuse_changes(f"The study {name}", format_1.description(stored, asked) if is_format_1 else stored, asked)
            refuse_changed_env(f"the study {name}", self.protocol.env, self.study.user_attrs.get("env", {}), fingerprint)
            if is_format_1:
                format_1.requeue_interrupted(self.study)
        self.study.set_user_attr("env", fingerprint)
        self.study.set_user_attr("experiment", asked)

    def best(self, how_many: int) -> list[Contender]:
        """By final return, and among equals by how soon they got there."""
        complete = self.study.get_trials(states=[TrialState.COMPLETE])
        complete.sort(key=lambda trial: (trial.value, trial.user_attrs["mean_of_curve"]), reverse=True)
        return [_contender(self.shipped.algo, trial) for trial in complete[:how_many]]


def _sampler(seed: int, number: int) -> optuna.samplers.BaseSampler:
    return optuna.samplers.TPESampler(n_startup_trials=N_STARTUP_TRIALS, seed=(seed * FIRST_TRIAL_SEED + number) % 2**32)


def _report_steps(protocol: Protocol) -> list[int]:
    """The pruner compares trials at whole numbers: steps, or under a budget of time the evaluation's place."""
    points = protocol.evaluation_points()
    return list(range(1, len(points) + 1)) if protocol.seconds else list(map(int, points))


def _contender(algo: str, trial: optuna.Trial | FrozenTrial) -> Contender:
    return Contender(f"{algo} trial {trial.number}", algo, trial.user_attrs["settings"], f"trial {trial.number}")


def _objective(protocol: Protocol, shipped: Contender, continuous: bool, trial: optuna.Trial) -> float:
    register_with_packages(protocol.gym_packages)
    pinned = {key: shipped.settings[key] for key in parse_label(shipped.label)[1] if key in shipped.settings}
    trial.set_user_attr("settings", plain(draw_settings(shipped.algo, trial, shipped.settings, continuous) | pinned))
    steps = _report_steps(protocol)

    def report(result: Run) -> bool:
        return goes_on(trial, result.returns[-1], steps[len(result.returns) - 1])

    result = run(protocol, _contender(shipped.algo, trial), FIRST_TRIAL_SEED + trial.number, report)
    if len(result.returns) < len(steps):
        raise optuna.TrialPruned
    trial.set_user_attr("mean_of_curve", fmean(result.returns))
    return result.returns[-1]
