"""One algorithm's Optuna study: trials are drawn here, and run and pruned in the workers."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from functools import partial
from statistics import fmean

import optuna
from optuna.trial import TrialState
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER

from sb3_reinforce.experiments import format_1
from sb3_reinforce.experiments.contenders import Contender, parse_label, plain
from sb3_reinforce.experiments.fingerprint import refuse_changed_env
from sb3_reinforce.experiments.folder import refuse_changes
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import Run, run
from sb3_reinforce.zoo.search import open_storage
from sb3_reinforce.zoo.settings import Settings

# Far from the seeds that ``compare`` uses by default, so that no result comes from a seed that was tuned on.
FIRST_TRIAL_SEED = 1_000_000
N_STARTUP_TRIALS = 8


class Search:
    """The study of one algorithm, around its ``shipped`` settings."""

    def __init__(self, protocol: Protocol, shipped: Contender, storage: str, seed: int, continuous: bool) -> None:
        self.protocol, self.shipped, self.storage, self.seed, self.continuous = protocol, shipped, storage, seed, continuous
        name = f"{shipped.algo}-{protocol.env}"
        self.study = optuna.create_study(
            storage=open_storage(storage), study_name=name, direction="maximize", load_if_exists=True
        )
        stored = self.study.user_attrs.get("experiment", {})
        has_begun = self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING])
        if has_begun and stored.get("algo") == shipped.label:
            self.shipped = shipped.as_started(stored["settings"])
        description = protocol.identity() | {"env": protocol.env, "algo": shipped.label, "settings": self.shipped.settings}
        fingerprint = protocol.fingerprint()
        if has_begun:
            stored = format_1.study(stored, description)
            refuse_changes(f"The study {name}", stored, description)
            refuse_changed_env(f"the study {name}", protocol.env, self.study.user_attrs.get("env", {}), fingerprint)
        self.study.set_user_attr("env", fingerprint)
        self.study.set_user_attr("experiment", description)

    def n_missing(self, n_trials: int) -> int:
        return max(0, n_trials - len(self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.PRUNED])))

    def jobs(self, n_trials: int) -> Iterator[tuple[tuple["Search", optuna.Trial], Callable[[], Run]]]:
        """The missing trials: first those that were interrupted, then new ones, each drawn when a worker is free."""
        interrupted = [trial._trial_id for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING])]
        for _ in range(self.n_missing(n_trials)):
            # A sampler seeded afresh for each trial repeats none when the search is taken up again.
            seed = (self.seed * FIRST_TRIAL_SEED + len(self.study.get_trials(deepcopy=False))) % 2**32
            self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=N_STARTUP_TRIALS, seed=seed)
            trial = optuna.Trial(self.study, interrupted.pop(0)) if interrupted else self.study.ask()
            trial.set_user_attr("settings", self._draw(trial))
            contender = self.contender(trial)
            place = (self.storage, self.study.study_name, trial._trial_id)
            yield (self, trial), partial(_run_trial, self.protocol, contender, FIRST_TRIAL_SEED + trial.number, *place)

    def _draw(self, trial: optuna.Trial) -> Settings:
        algo, base = self.shipped.algo, self.shipped.settings
        n_envs = 1 if algo == "ars" else base.get("n_envs", 1)
        drawn = HYPERPARAMS_SAMPLER[algo](
            trial, int(self.continuous), n_envs, {"using_her_replay_buffer": False, "her_kwargs": {}}
        )
        settings = base | drawn
        if "noise_type" in trial.params:  # the sampler gives an object, where a file needs the zoo's two keys
            noise = {key: trial.params[key] for key in ("noise_type", "noise_std")}
            settings = {key: value for key, value in settings.items() if key not in (*noise, "action_noise")}
            settings |= noise if noise["noise_type"] else {}
        pinned = {key: base[key] for key in parse_label(self.shipped.label)[1] if key in base}
        return plain(settings | pinned)

    def contender(self, trial: optuna.Trial | optuna.trial.FrozenTrial) -> Contender:
        source = f"trial {trial.number}"
        return Contender(f"{self.shipped.algo} {source}", self.shipped.algo, trial.user_attrs["settings"], source)

    def record(self, trial: optuna.Trial, outcome: Future) -> BaseException | None:
        """Tell the study how the trial ended, and return the error if it failed."""
        error = outcome.exception()
        if error is None and (result := outcome.result()).timesteps[-1] == self.protocol.n_timesteps:
            trial.set_user_attr("mean_of_curve", fmean(result.returns))
            self.study.tell(trial.number, result.returns[-1])
        elif error is None or isinstance(error, ValueError | AssertionError):  # as in the zoo, NaN prunes a trial
            if error:
                trial.set_user_attr("error", str(error))
            self.study.tell(trial.number, state=TrialState.PRUNED)
            return None
        elif not isinstance(error, BrokenExecutor):  # a killed worker's trial stays, to be run again
            self.study.tell(trial.number, state=TrialState.FAIL)
        return error

    def best_trials(self, how_many: int) -> list[optuna.trial.FrozenTrial]:
        """By final return, and among equals by how soon they got there."""
        complete = self.study.get_trials(states=[TrialState.COMPLETE])
        return sorted(complete, key=lambda trial: (trial.value, trial.user_attrs["mean_of_curve"]), reverse=True)[:how_many]


def _run_trial(protocol: Protocol, contender: Contender, seed: int, storage: str, study_name: str, trial_id: int) -> Run:
    pruner = optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=int(protocol.evaluation_points()[-1]) // 3)
    study = optuna.load_study(study_name=study_name, storage=open_storage(storage), pruner=pruner)
    trial = optuna.Trial(study, trial_id)
    reported = study.get_trials(deepcopy=False)[trial.number].intermediate_values.copy()  # before an interruption

    def goes_on(result: Run) -> bool:
        if result.timesteps[-1] in reported:
            return True
        trial.report(result.returns[-1], result.timesteps[-1])
        return not trial.should_prune()

    return run(protocol, contender, seed, goes_on)
