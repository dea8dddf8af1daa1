import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mdcscreen as ms
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.runs import sum_by_label


def test_outputs_are_in_input_order():
    assert map_in_threads(lambda k: k * k, range(500), n_jobs=4) == [k * k for k in range(500)]


def test_threads_run_concurrently():
    barrier = threading.Barrier(3, timeout=20)
    assert sorted(map_in_threads(lambda _: barrier.wait(), range(3), n_jobs=3)) == [0, 1, 2]


def test_failure_cancels_running_items_in_nested_maps():
    started = threading.Event()

    def run_until_cancelled(_):
        while True:
            started.set()
            raise_if_cancelled()
            time.sleep(0.001)

    def process_item(item):
        if item == 0:
            return map_in_threads(run_until_cancelled, range(2), n_jobs=2)
        started.wait()
        raise KeyError(item)

    with pytest.raises(KeyError):
        map_in_threads(process_item, range(2), n_jobs=2)


@pytest.fixture(autouse=True)
def _handle_sigint():
    """Restore Python's SIGINT handler, since a shell's background jobs ignore the signal."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_cancels_the_remaining_items():
    completed = []

    def process_item(item):
        if item == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.001)
        completed.append(item)

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(process_item, range(20_000), n_jobs=3)
    time.sleep(0.1)
    completed_count = len(completed)
    time.sleep(0.1)
    assert len(completed) == completed_count < 10_000


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_in_compiled_code_is_a_keyboard_interrupt(rng):
    codes = np.zeros((1, 2000, 8))
    row_vectors = rng.normal(size=(200, 2000))
    sum_by_label(codes, 1, row_vectors)
    timer = threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))

    def run_until_interrupted():
        timer.start()
        while True:
            sum_by_label(codes, 1, row_vectors)

    with pytest.raises(KeyboardInterrupt):
        run_until_interrupted()


def test_map_runs_after_the_main_thread_exits():
    program = (
        "import threading\n"
        "from mdcscreen.engine.threads import map_in_threads\n"
        "def map_after_exit():\n"
        "    threading.main_thread().join()\n"
        "    print(map_in_threads(abs, [-1, -2], n_jobs=2))\n"
        "threading.Thread(target=map_after_exit).start()"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[1, 2]\n"


def compute_score_bytes(seed):
    X = np.random.default_rng(seed).normal(size=(40, 9000))
    return ms.screen(X, X[:, 0] ** 2, n_jobs=2).scores.tobytes()


def test_concurrent_callers_get_the_sequential_results():
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(compute_score_bytes, range(24))) == list(
            map(compute_score_bytes, range(24))
        )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_processes_get_the_sequential_results():
    expected = list(map(compute_score_bytes, range(4)))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(compute_score_bytes, range(4)).get(120) == expected
