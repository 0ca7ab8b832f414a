import os
import subprocess
import sys
import threading

import pytest

from t2sfast.ops import extension
from t2sfast.ops.weight_cache import WeightCacheTracker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP deadlocks after a fork")

# Each child sets an alarm, so that a deadlock kills it. A script runs in a new process, in which t2sfast is not loaded.
PREAMBLE = """
import multiprocessing, os, signal
import numpy as np, torch

def run_parallel_region():
    assert torch.ones(2**20).add(1).mean() == 2

def run_in_child(function):
    if (pid := os.fork()) == 0:
        signal.alarm(90)
        function()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0, f"{function.__name__} failed or timed out"

def run_transform():
    from t2sfast import ops
    ops.decompose(torch.ones(64, 4096), (5, 25), "torch")

torch.set_num_threads(2)
run_parallel_region()
"""
IMPORT_IN_CHILD_SCRIPT = """
def run_transform_and_fork():
    run_transform()
    run_in_child(run_transform)

run_in_child(run_transform_and_fork)
"""
IMPORT_IN_PARENT_SCRIPT = """
import t2sfast
run_in_child(run_transform)

from tests.support.forecasters import fit_forecaster, generate_seasonal_series

y = generate_seasonal_series(100)
forecaster, generator = fit_forecaster(y), t2sfast.Generator.from_pretrained(None, "cpu", "fp32", "torch")
expected = forecaster.predict(y).samples

def run_models():
    signal.alarm(90)
    np.testing.assert_array_equal(forecaster.predict(y).samples, expected)
    fit_forecaster(y)
    generator.generate("rises", 512)

process = multiprocessing.get_context("fork").Process(target=run_models)
process.start()
process.join()
assert process.exitcode == 0 and torch.get_num_threads() == 2
run_parallel_region()
"""


def test_forked_child_runs_after_parent_used_two_threads(request):
    script = PREAMBLE + IMPORT_IN_CHILD_SCRIPT + IMPORT_IN_PARENT_SCRIPT
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}  # busy-waiting is slow if other tests occupy the cores
    subprocess.run(
        [sys.executable, "-c", script], check=True, timeout=300, cwd=request.config.rootpath, env=environment
    )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("lock", [WeightCacheTracker._lock, extension._LOCK], ids=["weight_cache", "extension"])
def test_forked_child_does_not_inherit_held_lock(lock):
    lock.acquire()
    (timer := threading.Timer(0.1, lock.release)).start()
    if (pid := os.fork()) == 0:
        os._exit(lock.locked())
    timer.join()
    assert os.waitpid(pid, 0)[1] == 0
