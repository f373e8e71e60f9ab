"""The Optuna driver of ``tune`` and ``train -optimize``: it hands a study's trials to workers, and shares them with others."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from sb3_reinforce.support.jobs import Workers
from sb3_reinforce.zoo import optuna_private, owners
from sb3_reinforce.zoo.divergence import Diverged
from sb3_reinforce.zoo.storage import open_storage

# A trial gets its owner just after it is asked for. One that stays without is another program's.
TIME_TO_CLAIM = timedelta(seconds=10)


@dataclass(frozen=True)
class Recipe:
    """How a worker runs a trial."""

    #: Returns the trial's value, or raises ``TrialPruned`` or ``Diverged``.
    objective: Callable[[optuna.Trial], float]
    #: From a trial's number. Seeded by it, a sampler repeats no trial, in whichever command it runs.
    sampler: Callable[[int], optuna.samplers.BaseSampler]
    pruner: optuna.pruners.BasePruner


def open_study(storage: str, name: str | None) -> optuna.Study:
    return optuna.create_study(storage=open_storage(storage), study_name=name, direction="maximize", load_if_exists=True)


def goes_on(trial: optuna.Trial, value: float, step: int) -> bool:
    """Report an evaluation, and ask the pruner. A trial that is done again keeps what it had reported."""
    if step in trial.study.get_trials(deepcopy=False)[trial.number].intermediate_values:
        return True
    trial.report(value, step)
    return not trial.should_prune()


class Search:
    """This command's share of a study.

    :param n_trials: how many trials the study is to have, pruned ones included
    :param counts_others: if False, ``n_trials`` are added, whatever other commands do or did
    """

    def __init__(self, study: optuna.Study, storage: str, recipe: Recipe, n_trials: int, counts_others: bool = True) -> None:
        self.study, self.storage, self.recipe = study, storage, recipe
        self.n_trials, self.counts_others = n_trials, counts_others
        self._own: set[int] = set()
        self._n_started = self._n_failed = 0
        self._last_beat = time.time()

    def n_missing(self) -> int:
        """A trial that has failed is made up for by the next command, so that a broken env cannot keep this one busy."""
        taken = len(self._counted()) + self._n_failed if self.counts_others else self._n_started
        return max(0, self.n_trials - taken)

    def is_unfinished(self) -> bool:
        running_elsewhere = (trial.state == TrialState.RUNNING and trial.number not in self._own for trial in self._counted())
        return any(running_elsewhere) or self.n_missing() > 0

    def jobs(self) -> Iterator[tuple[tuple[Search, int], Callable[[], float | None]]]:
        """First the trials that were interrupted, then new ones, each claimed when a worker is free."""
        while (number := self._claim()) is not None:
            self._n_started += 1
            yield (self, number), partial(_run_trial, self.storage, self.study.study_name, number, self.recipe)

    def record(self, number: int, outcome: Future) -> BaseException | None:
        """Tell the study how the trial ended, and return the error if it failed."""
        error = outcome.exception()
        if isinstance(error, BrokenExecutor):  # its worker was killed: it is put back when this command ends
            return error
        self._own.remove(number)
        if isinstance(error, UpdateFinishedTrialError):  # another command took this one for dead, and has finished the trial
            return None
        if error:
            self._n_failed += 1
            self.study.tell(number, state=TrialState.FAIL, skip_if_finished=True)
        elif outcome.result() is None:
            self.study.tell(number, state=TrialState.PRUNED, skip_if_finished=True)
        else:
            self.study.tell(number, outcome.result(), skip_if_finished=True)
        return error

    def beat(self) -> None:
        """Show commands on other machines that this one lives."""
        if time.time() - self._last_beat > owners.SECONDS_BETWEEN_BEATS:
            self._last_beat = time.time()
            for number in self._own:
                self._sign(number, owners.this_process())

    def release(self) -> None:
        """Leave the trials that this command has not finished to the next."""
        for number in sorted(self._own):
            self._put_back(number)

    def _claim(self) -> int | None:
        """The number of a trial that is now this command's, or None if none is missing."""
        with owners.turn_to_claim():
            if self.n_missing() == 0:
                return None
            self._put_back_the_dead()
            number = self.study.ask().number
            self._own.add(number)
            self._sign(number, owners.this_process())
            if self.counts_others and sum(trial.number < number for trial in self._counted()) >= self.n_trials:
                self._put_back(number)  # a command on another machine took the last place at the same moment
                return None
        return number

    def _counted(self) -> list[FrozenTrial]:
        trials = self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING])
        return [trial for trial in trials if trial.state != TrialState.RUNNING or _is_live(trial)]

    def _put_back_the_dead(self) -> None:
        for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            if trial.system_attrs.get("owner") and not _is_live(trial):
                self._put_back(trial.number)

    def _put_back(self, number: int) -> None:
        self._sign(number, None)
        optuna_private.put_back(self.study, number)
        self._own.discard(number)

    def _sign(self, number: int, owner: dict | None) -> None:
        optuna_private.set_system_attr(self.study, number, "owner", owner)


def run_searches(
    searches: list[Search], workers: Workers, on_end: Callable[[Search, int, BaseException | None], None], waits: bool
) -> None:
    """Run the missing trials.

    :param on_end: gets the search, the trial's number, and the error if it failed
    :param waits: also wait for the trials of other commands, and take over those of a command that dies
    """

    def beat() -> None:
        for search in searches:
            search.beat()

    try:
        while True:
            for (search, number), outcome in workers.run(chain.from_iterable(each.jobs() for each in searches), beat):
                on_end(search, number, search.record(number, outcome))
            if not (waits and any(search.is_unfinished() for search in searches)):
                return
            beat()
            time.sleep(1)
    finally:
        for search in searches:
            search.release()


def why_no_result(study: optuna.Study) -> str:
    errors = [trial.user_attrs["error"] for trial in study.trials if "error" in trial.user_attrs]
    return f" The last error: {' '.join(errors[-1].split())}" if errors else ""


def _is_live(trial: FrozenTrial) -> bool:
    if owner := trial.system_attrs.get("owner"):
        return owners.is_alive(owner)
    assert trial.datetime_start is not None
    return abs(datetime.now() - trial.datetime_start) < TIME_TO_CLAIM


def _run_trial(storage: str, study_name: str, number: int, recipe: Recipe) -> float | None:
    """The trial's value, or None if it was pruned."""
    study = optuna.load_study(
        study_name=study_name, storage=open_storage(storage), sampler=recipe.sampler(number), pruner=recipe.pruner
    )
    trial = optuna_private.reopen(study, number)
    try:
        return recipe.objective(trial)
    except Diverged as error:
        trial.set_user_attr("error", str(error))
        return None
    except optuna.TrialPruned:
        return None
