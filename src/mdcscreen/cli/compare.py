"""`mdcscreen compare`."""

from typing import Any

import click

from mdcscreen.cli import options
from mdcscreen.methods import METHODS


@click.command(short_help="Compare the rankings of several methods.")
@options.add_data_options
@options.create_names_option(
    "--methods",
    "--method",
    help=f"Among {', '.join(METHODS)}, each with any options, as in 'mdc tau=0.75'. [default: all]",
)
@options.tau_option
@options.keep_option
@options.event_option
@options.covariates_option
@options.counts_option
@options.output_option
@options.jobs_option
@options.progress_option
def compare(request: options.DataRequest, output: str | None, **arguments: Any) -> None:
    """Rank the columns of FILE by several methods, to see what a linear screen misses.

    The table has the best columns that each method finds, with their rank under every method. One
    is marked as missed if the linear screen (sis) drops it and its linear test finds nothing
    (q > 0.05), while another method keeps it above its noise level. FILE is as for
    `mdcscreen screen`.

    \b
    Examples:
      mdcscreen compare genes.csv --target weight
      mdcscreen compare genes.csv --target weight --methods mdc,sis --output ranks.csv
      mdcscreen compare genes.csv --target weight --methods 'mdc,mdc tau=0.75'
    """
    import mdcscreen as ms
    from mdcscreen.api.method_options import split_method_list
    from mdcscreen.results.output.tables import check_table_path, write_table
    from mdcscreen.results.output.text import format_table

    arguments |= {
        "methods": split_method_list(arguments["methods"]) or None,
        "tau": arguments["tau"] or None,
        "classes": bool(request.classes),
    }
    if output:
        check_table_path(output, request.paths)
    data = request.read()
    if output:
        check_table_path(output, data.paths, shape=(data.shape[1], 0))
    arguments["covariates"] = options.split_names(arguments["covariates"], data)
    y = request.resolve_response_names(
        data, is_numeric=bool(arguments["tau"] or arguments["event"])
    )
    comparison = ms.compare(data, y, **arguments)
    click.echo("\n".join(comparison.summary()), err=True)
    if output:
        write_table(output, comparison.to_dict, comparison.first_result.ranking)
    if output != "-":
        click.echo(format_table(*comparison.table()))
