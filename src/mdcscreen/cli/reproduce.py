"""`mdcscreen reproduce`."""

from typing import Any

import click

from mdcscreen.cli import options


@click.command(short_help="Print the paper's tables beside ours.")
@click.argument("tables", metavar="[TABLE]...", nargs=-1, type=click.IntRange(11, 24))
@click.option(
    "--runs", type=int, default=500, show_default=True, metavar="N", help="Data sets per setting."
)
@options.create_table_option("--output", "-o", content="every cell")
@options.seed_option
@options.jobs_option
@options.progress_option
def reproduce(
    tables: tuple[int, ...], output: str | None, rng: int | None, **arguments: Any
) -> None:
    """Simulate the paper's tables, and print ours beside them.

    TABLE is a number from 11 to 24 in the supplement to Shao and Zhang (2014); the default is all
    of them, which takes minutes. The seed is 0 unless you give one.

    Below each pair of values is their difference in Monte Carlo standard errors, positive where
    ours is the larger, with a * beyond 3. With --output, only the summary is printed.

    \b
    Examples:
      mdcscreen reproduce 14 15 --runs 100
      mdcscreen reproduce --output tables.csv
    """
    from mdcscreen import simulation
    from mdcscreen.results.output.tables import check_table_path, write_records
    from mdcscreen.simulation.published import TABLES

    if output is not None:
        check_table_path(output)
    reproduction = simulation.reproduce(tables or TABLES, rng=rng or 0, **arguments)
    if output is None:
        click.echo(reproduction)
    else:
        write_records(output, reproduction.to_records())
        click.echo(reproduction.summary(), err=output == "-")
