"""`mdcscreen simulate`."""

from typing import TYPE_CHECKING, Any

import click

from mdcscreen.cli import options
from mdcscreen.errors import InputError

if TYPE_CHECKING:
    from mdcscreen.simulation import Model


@click.command(short_help="Write a data set, or compare methods on a model.")
@click.argument("name", metavar="SCENARIO")
@click.option("--n", "-n", type=int, metavar="N", help="Rows. [default: the scenario's own]")
@click.option("--p", "-p", type=int, metavar="P", help="Columns.")
@click.option("--rho", type=float, metavar="R", help="The correlation of the columns.")
@click.option("--c", "-c", type=float, metavar="C", help="Multiply the mean part of y by C.")
@click.option("--snr", type=float, metavar="RATIO", help="Signal to noise, in scenario 1.")
@options.create_table_option("--output", "-o", content="a data set")
@click.option(
    "--method",
    multiple=True,
    metavar="METHOD",
    help="A name and any options, as in 'mdc tau=0.75'. Repeat it. [default: the paper's]",
)
@options.tau_option
@options.keep_option
@click.option("--runs", type=int, default=100, show_default=True, metavar="N", help="Data sets.")
@options.create_table_option("--table", content="the comparison")
@click.option("--plot", metavar="FILE", help="Draw the comparison, as .pdf, .png or .svg.")
@options.seed_option
@options.jobs_option
@options.progress_option
def simulate(name: str, output: str | None, rng: int | None, **arguments: Any) -> None:
    """Compare methods on one of the paper's models, or write a data set from it.

    \b
    SCENARIO is one of:
      1                    linear, with all columns equally correlated
      2a 2b                additive, with uniform columns
      4a 4b 4c hwh2        five columns affect the mean, three the variance
      hwh1a hwh1b hwh1c    additive, with normal columns; 1c has Cauchy noise
      hwh3a hwh3b          two columns affect the mean, fifteen the variance

    S is the fewest top-ranked columns that include every active one, shown by its quantiles. P_all
    is the fraction of runs that kept all the active columns, and P_X1 the fraction that kept X1.

    \b
    Examples:
      mdcscreen simulate 4a --output data.csv --seed 1
      mdcscreen simulate 4a -n 100 -c 2
      mdcscreen simulate 2a --method sis --method mdc --method 'mdc tau=0.75'
    """
    from mdcscreen.simulation import scenario

    model = scenario(name, **{key: arguments.pop(key) for key in ("n", "p", "rho", "c", "snr")})
    if output is None:
        _run_comparison(model, rng=rng, **arguments)
    else:
        _check_no_comparison_options(arguments)
        _write_dataset(model, output, rng)


def _run_comparison(
    model: Model,
    method: tuple[str, ...],
    tau: tuple[float, ...],
    table: str | None,
    plot: str | None,
    **arguments: Any,
) -> None:
    from mdcscreen.plots.files import check_plot_path, write_plot
    from mdcscreen.results.output.tables import check_table_path, write_records
    from mdcscreen.simulation import compare

    if table is not None:
        check_table_path(table)
    if plot is not None:
        check_plot_path(plot)
    levels = tau[0] if len(tau) == 1 else tau or None
    comparison = compare(model, method or None, tau=levels, **arguments)
    if table is not None:
        write_records(table, comparison.to_records())
    if plot is not None:
        write_plot(plot, comparison.plot)
    click.echo(comparison, err=table == "-")


def _check_no_comparison_options(arguments: dict[str, Any]) -> None:
    context = click.get_current_context()
    for name in arguments:
        if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT:
            raise InputError(
                f"`{name}` is for comparing methods, but `output` writes a data set; "
                "save a comparison with `table`"
            )


def _write_dataset(model: Model, output: str, rng: int | None) -> None:
    from mdcscreen.api.options import resolve_seed
    from mdcscreen.results.output.tables import check_table_path, write_fields

    check_table_path(output)
    seed = resolve_seed(rng)
    X, y = model.sample(seed)
    names = [f"X{column_index + 1}" for column_index in range(X.shape[1])]
    write_fields(output, {"y": y, **dict(zip(names, X.T, strict=True))})
    active = " ".join(names[column_index] for column_index in model.active)
    click.echo(f"{model.name}, seed {seed}\nThe response is y. Active: {active}", err=True)
