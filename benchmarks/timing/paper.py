"""The paper."""

from benchmarks.harness.measurement import measure_process
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import MDCSCREEN_COMMAND


def iter_timing_rows():
    seconds, megabytes = measure_process([*MDCSCREEN_COMMAND, "reproduce"], repeat_count=1)
    yield TimingRow("All 14 tables, 500 runs", seconds, megabytes=megabytes, max_seconds=1800)
