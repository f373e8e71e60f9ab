"""Which command runs a trial, and whether it still lives. Optuna's own heartbeat serves only ``study.optimize`` on SQL."""

import hashlib
import os
import socket
import tempfile
import time
from typing import Any

import psutil
from filelock import FileLock

SECONDS_BETWEEN_BEATS = 60
# Generous, since the clocks of two machines may differ.
SECONDS_UNTIL_DEAD = 600


def turn_to_claim() -> FileLock:
    """Lets one of a user's commands on this machine count the trials and take one, with no other in between."""
    user = hashlib.sha256(os.fsencode(os.path.expanduser("~"))).hexdigest()[:12]
    return FileLock(os.path.join(tempfile.gettempdir(), f"sb3-reinforce-{user}.lock"))


def this_process() -> dict[str, Any]:
    return {"host": socket.gethostname(), "pid": os.getpid(), "born": psutil.Process().create_time(), "beat": time.time()}


def is_alive(owner: dict[str, Any]) -> bool:
    """On this machine the process can be looked at. Elsewhere, it must have given a sign of life lately."""
    if owner["host"] != socket.gethostname():
        return time.time() - owner["beat"] < SECONDS_UNTIL_DEAD
    try:
        process = psutil.Process(owner["pid"])
        has_same_birth = abs(process.create_time() - owner["born"]) < 10  # process ids are used again
        return has_same_birth and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
