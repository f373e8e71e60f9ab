"""Why each idea exists: the gradient's variance at one fixed policy, and the learning curve, on CartPole.

At gamma 1 all five estimators have the same mean, the true gradient. They differ only in their noise.
"""

import argparse
from pathlib import Path
from typing import Any

import matplotlib
import torch as th
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sb3_reinforce import REINFORCE
from sb3_reinforce.experiments import compare, plots

ENV = "CartPole-v1"
SHARED: dict[str, Any] = {"gamma": 1, "n_episodes": 4}
IDEAS: dict[str, dict[str, Any]] = {
    "total return": {"returns": "total", "baseline": None},
    "reward-to-go": {"baseline": None},
    "+ mean baseline": {"baseline": "mean"},
    "+ leave-one-out": {"baseline": "leave_one_out"},
    "+ critic": {"baseline": "value"},
}


def gradient_variance(teacher: REINFORCE, settings: dict[str, Any], n_batches: int) -> float:
    """The variance of g over batches at the teacher's policy, summed over the weights."""
    fixed: dict[str, Any] = {"learning_rate": 0, "normalize_advantage": False, "normalize_observations": False}
    model = REINFORCE("MlpPolicy", ENV, seed=1, **fixed | SHARED | settings)
    model.policy.load_state_dict(teacher.policy.state_dict())
    gradients = []
    for _ in range(2 * n_batches):  # the baseline learns during the first half
        model.learn(1, reset_num_timesteps=False)
        gradients.append(th.cat([each.grad.flatten() for each in model.policy.parameters() if each.grad is not None]))
    return th.stack(gradients[n_batches:]).var(dim=0).sum().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--folder", type=Path, default=Path("output/why_baselines"))
    arguments = parser.parse_args()

    teacher = REINFORCE("MlpPolicy", ENV, normalize_observations=False, seed=0).learn(2000)
    variances = {idea: gradient_variance(teacher, settings, arguments.batches) for idea, settings in IDEAS.items()}
    labels = ["reinforce:" + ",".join(f"{key}={value}" for key, value in (SHARED | each).items()) for each in IDEAS.values()]
    comparison = compare(ENV, labels, arguments.steps, arguments.folder, seeds=arguments.seeds, first_seed=1000)
    print(*(f"{idea}: variance {variance:,.0f}" for idea, variance in variances.items()), comparison, sep="\n")

    with matplotlib.rc_context(plots.STYLE):
        figure = Figure(figsize=(11, 4), layout="constrained")
        noise, curves = figure.subplots(1, 2)
        bars = noise.barh(list(variances), list(variances.values()), color=[f"C{index}" for index in range(len(IDEAS))])
        noise.bar_label(bars, fmt="{:,.0f}", padding=3)
        noise.invert_yaxis()
        noise.margins(x=0.15)
        noise.set(title="Variance of the gradient at one policy")
        for runs in comparison.runs.values():
            plots.draw_curve(curves, runs[0].timesteps, runs)
        curves.set(title="Greedy return while learning (same colours)", xlabel="Steps")
        curves.xaxis.set_major_formatter(EngFormatter(sep=""))
        (arguments.folder / "why_baselines.png").write_bytes(plots.png(figure))


if __name__ == "__main__":
    main()
