import os
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from distributed import Client, LocalCluster

import mdcscreen as ms
from mdcscreen.data.convert import to_dataset
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.interactions import prefilter


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": 50}
    with LocalCluster(**options, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture
def data(rng):
    X = rng.normal(size=(60, 300))
    y = X[:, 17] ** 2 + 0.3 * rng.normal(size=60)
    X[rng.random(X.shape) < 0.01] = np.nan
    y[3] = np.nan
    return X, y


def assert_identical(result, expected):
    assert result.to_frame().equals(expected.to_frame())
    assert result.noise_floor == expected.noise_floor
    np.testing.assert_equal(result.top_columns, expected.top_columns)


def test_dask_array_needs_no_cluster(data):
    X, y = data
    assert_identical(ms.screen(da.from_array(X, (25, 70)), y), ms.screen(X, y))
    assert ms.joint_test(da.from_array(X, (25, 70)), y) == pytest.approx(ms.joint_test(X, y))
    sparse = da.from_array(X, (25, 70)).map_blocks(scipy.sparse.csr_matrix)
    np.testing.assert_allclose(ms.screen(sparse, y).scores, ms.screen(X, y).scores)


@pytest.mark.parametrize("by", [None, "x3"])
def test_interactions_run_on_the_workers(client, data, monkeypatch, by):
    X, y = data
    expected = ms.screen_interactions(X, y, by, keep=5)
    monkeypatch.setattr(prefilter, "MAX_PANEL_WIDTH", 128)
    result = ms.screen_interactions(to_dataset(X).on_cluster(client), y, by, keep=5)
    assert result.pairs == expected.pairs
    np.testing.assert_allclose(result.pvalues, expected.pvalues, rtol=1e-3)


@pytest.mark.parametrize("chunks", [(60, 300), (7, 41), (60, (1, 298, 1))])
def test_any_chunking_gives_the_local_result(client, data, chunks):
    X, y = data
    options = {"pvalues": True, "keep": ms.NoiseFloor(0.1), "rng": 0}
    assert_identical(ms.screen(da.from_array(X, chunks), y, **options), ms.screen(X, y, **options))


@pytest.mark.parametrize("options", [{"method": "dc"}, {"method": "adaptive"}, {"iterate": True}])
def test_workers_read_the_file_themselves(client, data, tmp_path, monkeypatch, options):
    X, y = data
    np.save(tmp_path / "X.npy", X)
    monkeypatch.chdir(tmp_path)
    initial_task_count = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    result = ms.screen(ms.read("X.npy").on_cluster(client), y, **options)
    assert (
        client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > initial_task_count
    )
    assert_identical(result, ms.screen(X, y, **options))


def test_map_groups_preserves_column_order_on_every_backend(client, data, tmp_path, rng):
    X = data[0].astype(np.float32)
    np.save(tmp_path / "X.npy", X)
    groups = [rng.choice(300, size, replace=False) for size in rng.integers(1, 30, 50)]
    lazy_dataset = to_dataset(da.from_array(X, (25, 70)))
    file = ms.read(tmp_path / "X.npy")
    for dataset, dask_client in (file, None), (file, client), (lazy_dataset, None):
        executor = Executor(2, client=dask_client)
        outputs = executor.map_groups(
            lambda x, members: ([x[:, indices] for indices in members], os.getpid()),
            dataset.source,
            groups,
        )
        assert sorted(np.concatenate([group_indices for group_indices, _ in outputs])) == list(
            range(50)
        )
        for group_indices, (group_values, pid) in outputs:
            for group_index, values in zip(group_indices, group_values, strict=True):
                expected = X[:, groups[group_index]].astype(float)
                np.testing.assert_array_equal(values.astype(float), expected, strict=True)
            assert (pid == os.getpid()) == (dataset is file and not dask_client)


def test_float32_groups_give_identical_results_from_every_source(data):
    X = data[0].astype(np.float32)
    y = data[1]
    options = {"feature_groups": np.arange(300) // 7, "pvalues": True}
    expected = ms.screen(X.astype(float), y, **options)
    for array in X, np.asfortranarray(X), da.from_array(X, (25, 70)):
        assert_identical(ms.screen(array, y, **options), expected)


def test_input_error_propagates_from_workers(client, data):
    X, y = data
    X[9, 250] = np.inf
    with pytest.raises(ms.InputError, match="'x250' is infinite in row 9"):
        ms.screen(da.from_array(X, (60, 50)), y)


def test_unpickling_error_propagates_without_killing_workers(client, data):
    parent_pid = os.getpid()

    def open_in_parent_only(source):
        if os.getpid() != parent_pid:
            raise FileNotFoundError(2, "No such file or directory", "X.npy")
        return source

    class ParentOnlySource(ArraySource):
        def __reduce__(self):
            return open_in_parent_only, (ArraySource(self.array),)

    worker_pids = client.run(os.getpid)
    with pytest.raises(FileNotFoundError):
        Executor(client=client).map_blocks(id, ParentOnlySource(data[0]))
    assert client.run(os.getpid) == worker_pids


def test_command_line_uses_a_scheduler(cluster, data, tmp_path):
    path = tmp_path / "data.csv"
    header = ",".join(["y", *(f"g{j}" for j in range(300))])
    np.savetxt(path, np.c_[data[1], data[0]], delimiter=",", header=header, comments="")
    command = ["screen", path, "-t", "y", "--keep", "1", "--scheduler", cluster.scheduler_address]
    assert b"g17" in subprocess.check_output([sys.executable, "-m", "mdcscreen", *command])


def test_result_is_unchanged_when_a_worker_is_killed(client, data, tmp_path):
    X, y = data
    marker = str(tmp_path / "killed")

    def exit_once(chunk, block_id=None):
        if block_id == (0, 9) and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return chunk

    result = ms.screen(da.from_array(X, (60, 20)).map_blocks(exit_once, dtype=float), y)
    assert Path(marker).exists()
    assert_identical(result, ms.screen(X, y))
