"""Worker processes that never outlive the one that started them."""

import faulthandler
import gc
import multiprocessing
import os
import signal
import threading
from typing import Any

from loky import ProcessPoolExecutor


def new_pool(start_method: str) -> ProcessPoolExecutor:
    """A pool of one process."""
    return ProcessPoolExecutor(1, context=multiprocessing.get_context(start_method), initializer=_follow_parent)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it ends."""

    def exit_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    gc.freeze()  # loky collects garbage after the first job, which would make a fork copy all of its parent's objects
    faulthandler.enable(2)  # else loky does it on ``sys.stderr``, which in a notebook is no file
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with, args=(multiprocessing.parent_process(),), daemon=True).start()
