"""All that reaches into Optuna's private parts.

Its public API cannot hand a trial to another process, nor put an unfinished one back in the queue.
"""

from contextlib import suppress
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState


def reopen(study: optuna.Study, number: int) -> optuna.Trial:
    """A running trial that was asked for elsewhere."""
    return optuna.Trial(study, _trial_id(study, number))


def put_back(study: optuna.Study, number: int) -> None:
    """The next ``study.ask`` gets this trial again, with the values that it has drawn."""
    with suppress(UpdateFinishedTrialError):
        study._storage.set_trial_state_values(_trial_id(study, number), TrialState.WAITING)


def set_system_attr(study: optuna.Study, number: int, key: str, value: Any) -> None:
    with suppress(UpdateFinishedTrialError):
        study._storage.set_trial_system_attr(_trial_id(study, number), key, value)


def _trial_id(study: optuna.Study, number: int) -> int:
    return study._storage.get_trial_id_from_study_id_trial_number(study._study_id, number)
