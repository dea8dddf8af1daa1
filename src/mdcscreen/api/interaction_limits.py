"""The checks of `screen_interactions` on its variables and on the number of their pairs."""

from mdcscreen.data.limits import INTERACTION_LABELS, INTERACTION_PAIRS, UNFILTERED_PAIRS
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.interactions.variables import PairedVariables
from mdcscreen.engine.threads import resolve_thread_count
from mdcscreen.errors import InputError
from mdcscreen.methods.interactions.features import MAX_SPANNED_LEVELS

# Seconds on one core with AVX2, for the estimate in an error message: for each pair and row of the
# first stage, for each of its pairs, and for each pair and row of the second stage.
_SECONDS_PER_PRODUCT = 1e-10
_SECONDS_PER_PAIR = 1e-8
_SECONDS_PER_REFITTED_ROW = 1e-6


def check_interaction_limits(variables: PairedVariables, executor: Executor) -> None:
    """Refuse a screen that has no pair to test, or that would take too long."""
    row_count, column_count = variables.data.shape
    if by := variables.by:
        if by.values.min() == by.values.max():
            raise InputError(f"`by` {by.name!r} is constant, so no column can interact with it")
        INTERACTION_LABELS.check(len(by.labels), f"`by` {by.name!r}")
    elif column_count < 2:
        raise InputError("X has one column, and so no pair; name the other variable in `by`")
    largest_index = int(variables.level_counts.argmax())
    largest_name = repr(variables.data.get_column_name(largest_index))
    INTERACTION_LABELS.check(variables.level_counts[largest_index], largest_name)

    thread_count = resolve_thread_count(executor.n_jobs)
    seconds = variables.pair_count * (_SECONDS_PER_PAIR + row_count * _SECONDS_PER_PRODUCT)
    INTERACTION_PAIRS.check(variables.pair_count, _describe_time("X", seconds, thread_count))
    unfiltered_count = len(variables.unfiltered_indices)
    if not by:
        unfiltered_count = unfiltered_count * (2 * column_count - unfiltered_count - 1) // 2
    seconds = unfiltered_count * row_count * _SECONDS_PER_REFITTED_ROW
    subject = f"X, with columns of more than {MAX_SPANNED_LEVELS} labels such as {largest_name},"
    UNFILTERED_PAIRS.check(unfiltered_count, _describe_time(subject, seconds, thread_count))


def _describe_time(subject: str, core_seconds: float, thread_count: int) -> str:
    hours = core_seconds / thread_count / 3600
    duration = f"{hours:,.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
    threads = "one thread" if thread_count == 1 else f"{thread_count} threads"
    return f"{subject} would take about {duration} on {threads}: it"
