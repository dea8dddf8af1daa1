"""The output of `mdcscreen screen`: a summary on stderr, a table on stdout, and files."""

import shlex
import sys
from functools import partial
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from mdcscreen import EachResult, Result

_MAX_TERMINAL_ROWS = 50
# Cached properties that `output` needs. They are independent, and slow for millions of columns.
_SLOW_PROPERTIES = ("ranks", "selected_names", "qvalues")


def write_result(
    result: Result,
    output: str | None,
    report: str | None,
    sumstats: str | None = None,
    *,
    has_seed: bool,
    n_jobs: int | None,
) -> None:
    """Print the summary and the selected columns, and write the three files that are named.

    Unless the command line `has_seed`, the command in the report gets the seed that was used.
    """
    from mdcscreen.engine.threads import map_in_threads
    from mdcscreen.results.output.summary import format_selected_table, summarize_result

    if output:
        map_in_threads(partial(getattr, result), _SLOW_PROPERTIES, n_jobs=n_jobs, progress=False)
    click.echo("\n".join(summarize_result(result)), err=True)
    if output:
        from mdcscreen.results.output.tables import write_table

        write_table(output, result.to_dict, result.ranking)
    if sumstats:
        result.to_sumstats(sumstats)
    if report:
        seed_arguments = [] if has_seed or not result.is_random else ["--seed", str(result.seed)]
        result.report(report, command=_format_command(*seed_arguments))
    if "-" not in (output, report, sumstats) and len(result.selected):
        should_truncate = sys.stdout.isatty() and result.settings.keep is None
        click.echo(format_selected_table(result, _MAX_TERMINAL_ROWS if should_truncate else None))


def write_pair_result(result: EachResult, output: str | None, report: str | None) -> None:
    """Print the summary and the selected pairs, and write the files `output` and `report`."""
    import numpy as np

    from mdcscreen.results.output.pairs import format_pair_table
    from mdcscreen.results.output.tables import write_table
    from mdcscreen.stats.cutoffs import TopK

    click.echo("\n".join(result.summarize()), err=True)
    if output:
        write_table(output, result.to_dict, np.arange(len(result)))
    if report:
        result.report(report, command=_format_command())
    if "-" not in (output, report) and len(result):
        has_explicit_count = isinstance(result.settings.keep, TopK)
        should_truncate = output or (sys.stdout.isatty() and not has_explicit_count)
        click.echo(format_pair_table(result, _MAX_TERMINAL_ROWS if should_truncate else None))


def _format_command(*extra_arguments: str) -> str:
    """Return the running command line with `extra_arguments`, for a report to quote."""
    return shlex.join(["mdcscreen", *sys.argv[1:], *extra_arguments])
