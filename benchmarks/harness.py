"""What a second worker gains, and what ``compare`` adds to the runs themselves."""

import subprocess
import sys
import tempfile
import time

from common import print_machine, print_table

from sb3_reinforce.experiments.contenders import resolve
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import run
from sb3_reinforce.zoo import register

ENV, STEPS, N_SEEDS = "CartPole-v1", 200_000, 12


def plain_loop_seconds() -> float:
    """The same runs, with their evaluations, one after another in this process."""
    register()
    protocol, contender = Protocol(ENV, STEPS, n_evaluations=20, eval_episodes=10), resolve("reinforce", ENV)
    start = time.perf_counter()
    for seed in range(N_SEEDS):
        run(protocol, contender, seed)
    return time.perf_counter() - start


def command_seconds(n_workers: int) -> float:
    """The whole command: start-up, runs, pictures and report."""
    flags = f"compare --env {ENV} --algos reinforce -n {STEPS} --seeds {N_SEEDS} --workers {n_workers} -f".split()
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "sb3_reinforce", *flags, folder], check=True, capture_output=True)
        return time.perf_counter() - start


if __name__ == "__main__":
    print_machine()
    loop, one, two = plain_loop_seconds(), command_seconds(1), command_seconds(2)
    rows = [
        ["A plain loop", f"{loop:.1f}", ""],
        ["`compare --workers 1`", f"{one:.1f}", f"{one / loop - 1:+.1%} over the loop"],
        ["`compare --workers 2`", f"{two:.1f}", f"{one / two:.2f}x sooner than 1 worker"],
    ]
    print_table([f"{N_SEEDS} runs of {STEPS:,} steps", "Seconds", ""], rows)
