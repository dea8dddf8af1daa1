import errno
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numba
import pytest

import mdcscreen
from mdcscreen.numerics.simd.jit import compiled

PROGRAM = """
import numpy as np
from mdcscreen.probe import sum_slice
print(sum_slice(np.arange(9)), len(sum_slice.stats.cache_hits))
"""
CALLER = """
from mdcscreen.numerics.simd.jit import compiled
from mdcscreen.probe_step import sum_step
@compiled
def sum_slice(values):
    return sum_step(values)
"""
CALLEE = """
from mdcscreen.numerics.simd.jit import inlined
@inlined
def sum_step(values):
    return values[2:{stop}].sum()
"""


def double(x):
    return 2 * x


def is_cache_hit(x):
    """Call a new dispatcher on `x`, as a new process would; return whether it loaded from disk."""
    function = compiled(double)
    assert function(x) == 2 * x
    return bool(function.stats.cache_hits)


@pytest.fixture(autouse=True)
def _isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def test_editing_a_constant_slice_in_a_callee_recompiles(tmp_path):
    package = tmp_path / "mdcscreen"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(mdcscreen.__file__).parent, package, ignore=ignored)
    (package / "probe.py").write_text(CALLER)

    def run_program(stop):
        (package / "probe_step.py").write_text(CALLEE.format(stop=stop))
        output = subprocess.check_output([sys.executable, "-B", "-c", PROGRAM], cwd=tmp_path)
        return [int(field) for field in output.split()]

    assert [run_program(3), run_program(3), run_program(5)] == [[2, 0], [2, 1], [9, 0]]


@pytest.mark.parametrize("corrupt", [lambda b: b"", lambda b: b[:900], lambda b: b[:-99] + b[:99]])
def test_corrupt_file_is_a_cache_miss(tmp_path, corrupt):
    is_cache_hit(1)
    (file,) = (path for path in tmp_path.rglob("*") if path.is_file())
    file.write_bytes(corrupt(file.read_bytes()))
    assert [is_cache_hit(1), is_cache_hit(1)] == [False, True]


def test_file_of_another_signature_is_a_cache_miss(tmp_path):
    is_cache_hit(1)
    (integer_file,) = tmp_path.rglob("*.nbc")
    is_cache_hit(0.25)
    (float_file,) = set(tmp_path.rglob("*.nbc")) - {integer_file}
    float_file.write_bytes(integer_file.read_bytes())
    assert [is_cache_hit(0.25), is_cache_hit(0.25)] == [False, True]


def test_failed_write_leaves_no_file_and_raises_no_error(tmp_path, monkeypatch):
    def fill_disk(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    is_cache_hit(1)
    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    assert [is_cache_hit(0.5), is_cache_hit(0.5)] == [False, False]
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 1


@pytest.mark.parametrize("name", ["package.zip", "package.whl"])
def test_zipped_package_runs_without_a_writable_home(tmp_path, name):
    root = Path(mdcscreen.__file__).parent
    home = tmp_path / "not a directory"
    home.touch()
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        for file in root.rglob("*.py"):
            archive.write(file, file.relative_to(root.parent))
    program = (
        "import numpy as np, mdcscreen.numerics.tiles as tiles\n"
        "print(tiles.__file__, tiles.to_tiles(np.array([[3.0], [7.0]])).max_values[0, 0])"
    )
    environment = {"PYTHONPATH": tmp_path / name, "HOME": home, "XDG_CACHE_HOME": home}
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | environment)
    assert name.encode() in output
    assert output.split()[-1] == b"7.0"
