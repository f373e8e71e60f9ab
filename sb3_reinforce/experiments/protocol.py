"""What is the same for every run on one env."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

import gymnasium as gym

from sb3_reinforce.arguments import POSITIVE, check_name, count
from sb3_reinforce.experiments.fingerprint import fingerprint
from sb3_reinforce.zoo.evaluation import MAX_EVAL_STEPS
from sb3_reinforce.zoo.registration import register_with_packages


@dataclass(frozen=True)
class Protocol:
    """The budget is ``n_timesteps`` or ``seconds``, and the other is None."""

    env: str
    n_timesteps: int | None
    n_evaluations: int
    eval_episodes: int
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    gym_packages: list[str] = field(default_factory=list)
    device: str = "cpu"
    seconds: float | None = None
    max_eval_steps: int = MAX_EVAL_STEPS

    def check(self) -> None:
        """Register the env, and refuse what cannot run."""
        if (self.n_timesteps is None) == (self.seconds is None):
            raise ValueError("Give one budget: either n_timesteps (-n) or seconds (--seconds)")
        if self.seconds is None:
            count(1).check("n_timesteps", self.n_timesteps)
        else:
            POSITIVE.check("seconds", self.seconds)
        for name in ("n_evaluations", "eval_episodes", "max_eval_steps"):
            count(1).check(name, getattr(self, name))
        register_with_packages(self.gym_packages)
        check_name("env", self.env, gym.registry)
        self.make_env().close()

    def make_env(self) -> gym.Env:
        try:
            return gym.make(self.env, **self.env_kwargs)
        except TypeError as error:
            raise ValueError(f"Cannot make {self.env}: {error}") from error

    def fingerprint(self) -> dict[str, str]:
        with closing(self.make_env()) as env:
            return fingerprint(env, self.env, self.env_kwargs)

    def identity(self) -> dict[str, Any]:
        """What decides the results, apart from the env."""
        return {key: value for key, value in asdict(self).items() if key not in ("env", "gym_packages")}

    def evaluation_points(self) -> list[float]:
        """Evenly spaced up to the budget, in its unit."""
        indices = range(1, self.n_evaluations + 1)
        if self.seconds is not None:
            return [self.seconds * index / self.n_evaluations for index in indices]
        assert self.n_timesteps is not None
        return sorted({-(-self.n_timesteps * index // self.n_evaluations) for index in indices})


def names_of(kind: str, names: Sequence[str]) -> list[str]:
    """Refuse an empty list, and one that names something twice."""
    if isinstance(names, str) or not names or len(set(names)) < len(names):
        raise ValueError(f"Expected a list of different {kind}, not {names!r}")
    return list(names)
