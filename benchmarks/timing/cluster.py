"""Dask on this machine."""

from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import draw_normal_data, format_shape


def iter_timing_rows():
    block, y = draw_normal_data(1_000, 50_000)
    worker_options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0}
    with (
        TemporaryDirectory() as directory,
        LocalCluster(**worker_options, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        path = Path(directory, "X.npy")
        np.save(path, np.tile(block.T.astype(np.float32), (20, 1)).T)
        data = ms.read(path)
        local_seconds = measure_best_time(lambda: ms.screen(data, y, n_jobs=2))
        cluster_seconds = measure_best_time(
            lambda: ms.screen(data.on_cluster(client), y), budget_seconds=3
        )
        yield TimingRow(
            f".npy file, {format_shape(data)}, two workers",
            cluster_seconds,
            "two threads",
            local_seconds,
            0.8,
        )

        array = da.random.default_rng(0).random(data.shape, chunks=(1_000, 20_000))
        array = array.astype(np.float32).persist()
        wait(array)
        cluster_seconds = measure_best_time(lambda: ms.screen(array, y), budget_seconds=3)
        yield TimingRow(
            f"Dask array, {format_shape(array)}, two workers",
            cluster_seconds,
            "two threads",
            local_seconds,
            0.8,
        )
