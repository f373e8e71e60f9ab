"""Whether the defaults keep CartPole solved to the end, in one call or in pieces."""

from collections.abc import Callable, Iterator

from common import greedy_return, print_machine, print_table, seeds

from sb3_reinforce import REINFORCE, NaturalREINFORCE


def in_pieces(model: REINFORCE) -> REINFORCE:
    for _ in range(10):
        model.learn(5000)
    return model


def cartpole_rows() -> Iterator[list[str]]:
    ways: list[tuple[type[REINFORCE], str, Callable[[REINFORCE], REINFORCE]]] = [
        (REINFORCE, "`learn()`", lambda model: model.learn()),
        (REINFORCE, "10 times `learn(5_000)`", in_pieces),
        (NaturalREINFORCE, "10 times `learn(5_000)`", in_pieces),
    ]
    for algorithm, name, train in ways:
        scores = [greedy_return(train(algorithm("MlpPolicy", "CartPole-v1", seed=seed)), "CartPole-v1") for seed in seeds(20)]
        yield [f"`{algorithm.__name__}`", name, f"{sum(score >= 475 for score in scores)} of 20", f"{min(scores):.0f}"]


if __name__ == "__main__":
    print_machine()
    print_table(["CartPole-v1", "Training", "Ends at 475 or more", "Lowest"], cartpole_rows())
