"""`mdcscreen test`."""

import click

from mdcscreen.cli import options


@click.command(short_help="Test whether any column, or a given one, matters.")
@options.add_data_options
@options.create_names_option("--column", "--columns", help="Test these columns together, not all.")
@options.tau_option
@click.option("--draws", type=int, metavar="N", help="Resamples, with --column. [default: 999]")
@options.seed_option
def test(
    request: options.DataRequest,
    column: tuple[str, ...],
    tau: tuple[float, ...],
    draws: int | None,
    rng: int | None,
) -> None:
    """Test whether columns of FILE affect a response's mean, or a quantile.

    Without --column, this is the joint test: does any column matter at all?

    \b
    Examples:
      mdcscreen test genes.csv --target weight
      mdcscreen test genes.csv --target weight --column BRCA1 --tau 0.9
    """
    from mdcscreen.api.measures.columns import run_column_test
    from mdcscreen.results.output.text import escape_control_characters, format_table

    column_names = options.split_names(column)
    data = request.read()
    response_names = request.resolve_response_names(data, is_numeric=bool(tau))
    result = run_column_test(
        data,
        response_names,
        column_names,
        tau=tau or None,
        classes=bool(request.classes),
        draws=draws,
        rng=rng,
    )

    test_name = "MDD test" if column_names else "Joint test"
    predictors = ", ".join(column_names) or f"any of {result.column_count:,} columns"
    quantity = "class" if result.has_classes else "mean"
    if tau:
        quantity = f"{', '.join(f'{level:g}' for level in tau)} quantile"
    responses = ", ".join(response_names)
    question = f"{test_name}: does the {quantity} of {responses} depend on {predictors}?"
    click.echo(escape_control_characters(question), err=True)
    click.echo(format_table(result.verdict._fields, [result.verdict]))
