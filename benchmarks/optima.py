"""The best returns on the routing benchmark's test instances, and how far two simple rules fall short of them.

Tours of up to 20 cities and knapsacks are solved exactly, as integer programs. Longer tours are left to the LKH
heuristic, which needs ``pip install elkai``.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from common import print_table
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import connected_components

from sb3_reinforce.support.files import write_whole

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from knapsack import Knapsack
from tours import Observation, Tour

TEST_SEEDS = range(10**6, 10**6 + 1000)
FOLDER = Path("output/routing")
MOST_CITIES_SOLVED_EXACTLY = 20
PROBLEMS: dict[str, Callable[[], gym.Env]] = {
    "tour10": partial(Tour, 10),
    "tour20": partial(Tour, 20),
    "tour50": partial(Tour, 50),
    "knapsack": Knapsack,
}


def cheapest_choice(costs: np.ndarray, constraints: list[LinearConstraint]) -> np.ndarray:
    """Which of some yes-or-no choices to make."""
    result = milp(costs, integrality=1, bounds=Bounds(0, 1), constraints=constraints, options={"mip_rel_gap": 0})
    if not result.success:
        raise RuntimeError(result.message)
    return result.x > 0.5


def shortest_tour(cities: np.ndarray) -> float:
    """Choose two roads at each city. While they make several loops, forbid those loops and choose again."""
    n = len(cities)
    starts, ends = np.triu_indices(n, 1)
    lengths = abs(cities[starts] - cities[ends])
    each = np.arange(n)[:, None]
    constraints = [LinearConstraint((starts == each) | (ends == each), 2, 2)]
    while True:
        chosen = cheapest_choice(lengths, constraints)
        roads = np.zeros((n, n))
        roads[starts[chosen], ends[chosen]] = 1
        n_loops, loop_of = connected_components(roads, directed=False)
        if n_loops == 1:
            return float(lengths[chosen].sum())
        inside = loop_of == np.arange(n_loops)[:, None]
        constraints.append(LinearConstraint(inside[:, starts] & inside[:, ends], ub=inside.sum(axis=1) - 1))


def lkh_tour(cities: np.ndarray) -> float:
    import elkai

    whole_lengths = np.rint(1e6 * abs(cities - cities[:, None])).astype(int)
    round_trip = elkai.DistanceMatrix(whole_lengths.tolist()).solve_tsp(runs=2)
    return float(abs(np.diff(cities[round_trip])).sum())


def best_load(items: np.ndarray, capacity: float) -> float:
    weights, values = items.T
    return float(values[cheapest_choice(-values, [LinearConstraint(weights, ub=capacity)])].sum())


def best_return(env: gym.Env, seed: int) -> float:
    env.reset(seed=seed)
    if isinstance(env, Knapsack):
        return best_load(env.items, env.capacity)
    return -(shortest_tour if env.n_cities <= MOST_CITIES_SOLVED_EXACTLY else lkh_tour)(env.cities)


def optima(problem: str, folder: Path = FOLDER) -> np.ndarray:
    """The best return of each test instance, solved once and then read from ``folder``."""
    path = folder / f"{problem}.txt"
    if not path.exists():
        env = PROBLEMS[problem]()
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(path, "".join(f"{best_return(env, seed)}\n" for seed in TEST_SEEDS))
    return np.loadtxt(path)


def mean_gap(returns: np.ndarray, best: np.ndarray) -> float:
    """How far the returns fall short, each in percent of its instance's best."""
    return float(100 * np.mean((best - returns) / abs(best)))


def nearest_neighbour(observation: Observation) -> int:
    return int(np.where(observation["action_mask"], observation["items"][:, 2], np.inf).argmin())


def greedy_by_ratio(observation: Observation) -> int:
    """The item with most value for its weight, of those that still fit."""
    weights, values = observation["items"].T
    return int(np.where(observation["action_mask"], values / weights, -np.inf).argmax())


def rule_return(rule: Callable[[Observation], int], env: gym.Env, seed: int) -> float:
    observation, _ = env.reset(seed=seed)
    total, done = 0.0, False
    while not done:
        observation, reward, done, _, _ = env.step(rule(observation))
        total += reward
    return total


def row(problem: str, folder: Path) -> list[str]:
    env, best = PROBLEMS[problem](), optima(problem, folder)
    rule = greedy_by_ratio if isinstance(env, Knapsack) else nearest_neighbour
    returns = np.array([rule_return(rule, env, seed) for seed in TEST_SEEDS])
    return [problem, f"{abs(best.mean()):.4f}", rule.__name__, f"{abs(returns.mean()):.4f}", f"{mean_gap(returns, best):.3f}%"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the optima are kept")
    args = parser.parse_args()
    headings = ["Problem", "Mean optimum", "Rule", "Its mean", "Its gap"]
    print_table(headings, (row(problem, args.folder) for problem in args.problems))


if __name__ == "__main__":
    main()
