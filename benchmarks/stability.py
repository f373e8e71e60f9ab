"""Whether the defaults keep CartPole solved to the end, and what they score on tasks that they were not chosen on."""

from collections.abc import Callable, Iterator
from statistics import median

from common import greedy_return, print_machine, print_table, seeds

from sb3_reinforce import REINFORCE, NaturalREINFORCE

UNTRIED_TASKS = {"Reacher-v5": 100_000, "Hopper-v5": 100_000, "Pusher-v5": 100_000}


def in_pieces(model: REINFORCE) -> REINFORCE:
    for _ in range(10):
        model.learn(5000)
    return model


def cartpole_rows() -> Iterator[list[str]]:
    ways: list[tuple[type[REINFORCE], str, Callable[[REINFORCE], REINFORCE]]] = [
        (REINFORCE, "`learn()`", lambda model: model.learn()),
        (REINFORCE, "10 times `learn(5_000)`", in_pieces),
        (REINFORCE, "`learn(300_000)`", lambda model: model.learn(300_000)),
        (NaturalREINFORCE, "`learn()`", lambda model: model.learn()),
    ]
    for algorithm, name, train in ways:
        scores = [greedy_return(train(algorithm("MlpPolicy", "CartPole-v1", seed=seed)), "CartPole-v1") for seed in seeds(20)]
        yield [f"`{algorithm.__name__}`", name, f"{sum(score >= 475 for score in scores)} of 20", f"{min(scores):.0f}"]


def untried_rows() -> Iterator[list[str]]:
    for env, steps in UNTRIED_TASKS.items():
        columns = [(REINFORCE, 0), (REINFORCE, steps), (NaturalREINFORCE, steps)]
        scores = (
            median(greedy_return(algorithm("MlpPolicy", env, seed=seed).learn(budget), env) for seed in seeds(3))
            for algorithm, budget in columns
        )
        yield [env, f"{steps:,}", *(f"{score:.1f}" for score in scores)]


if __name__ == "__main__":
    print_machine()
    print_table(["CartPole-v1", "Training", "Ends at 475 or more", "Lowest"], cartpole_rows())
    print_table(["Task", "Steps", "Untrained", "`REINFORCE`", "`NaturalREINFORCE`"], untried_rows())
