import multiprocessing
import time

import psutil

from sb3_reinforce.support.jobs import LocalWorkers


def start_a_sleeper():
    process = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
    process.start()
    return process.pid


def test_a_job_may_start_processes_and_none_outlives_the_pool():
    with LocalWorkers(1) as workers:
        [(_, outcome)] = workers.run([(None, start_a_sleeper)])
        sleeper = psutil.Process(outcome.result())
        assert sleeper.is_running()
    _, alive = psutil.wait_procs([sleeper], timeout=2)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
