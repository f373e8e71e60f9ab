import os
import shlex
import signal

import pytest
import torch as th
from hypothesis import HealthCheck, settings

from sb3_reinforce import REINFORCE, NaturalREINFORCE

os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", MPLBACKEND="Agg", OMP_NUM_THREADS="1")
th.set_num_threads(1)
# A run that a shell starts in the background ignores Ctrl-C, and the tests that send one would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=[REINFORCE, NaturalREINFORCE])
def algorithm(request):
    return request.param


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty folder, checks its status and returns what it printed."""
    from sb3_reinforce.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        capsys.readouterr()
        actual = main(shlex.split(line))
        captured = capsys.readouterr()
        assert actual == status, captured.err
        return captured

    return run
