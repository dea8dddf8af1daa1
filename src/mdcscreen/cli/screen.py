"""`mdcscreen screen`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from mdcscreen.cli import options
from mdcscreen.cli.presentation import write_pair_result, write_result
from mdcscreen.cli.sumstats import check_sumstats_options
from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.methods import METHODS


@click.command(short_help="Rank the columns of a file.")
@options.add_data_options
@click.option(
    "--each",
    is_flag=True,
    help="Screen each response separately, or find each class's markers. Without a response, pair "
    "every column with every other.",
)
@click.option("--interactions", is_flag=True, help="Test the interaction of every pair of columns.")
@click.option("--by", metavar="NAME", help="Test each column's interaction with this variable.")
@click.option(
    "--method",
    type=click.Choice(list(METHODS), case_sensitive=False),
    default="mdc",
    show_default=True,
)
@options.tau_option
@options.keep_option
@click.option(
    "--fdr", type=float, metavar="Q", help="Keep discoveries at this false discovery rate."
)
@click.option("--max-pvalue", type=float, metavar="ALPHA", help="Keep p-values of at most ALPHA.")
@click.option("--threshold", type=float, metavar="T", help="Keep scores of at least T.")
@click.option(
    "--noise-floor",
    type=float,
    is_flag=False,
    flag_value=0.05,
    metavar="[ALPHA]",
    help="Keep scores above those of permuted responses, at level ALPHA (0.05 if omitted).",
)
@click.option("--pvalues", is_flag=True, help="Give every column a p-value and a q-value.")
@click.option("--null", type=click.Choice(["mean", "independence"]), help="What p-values test.")
@click.option(
    "--stability",
    type=click.IntRange(1),
    is_flag=False,
    flag_value=100,
    metavar="[DRAWS]",
    help="Show how often each column is kept in DRAWS half-samples (100 if omitted).",
)
@click.option("--reference", metavar="LABEL", help="The class that effects are relative to.")
@options.event_option
@options.covariates_option
@options.counts_option
@click.option("--subjects", metavar="NAME", help="Rows with the same label here are related.")
@click.option(
    "--kinship/--no-kinship",
    default=None,
    help="Estimate kinship from FILE and adjust for it. [default: for p-values of PLINK families]",
)
@click.option("--kinship-file", metavar="FILE", help="Read kinship from an n-by-n matrix.")
@click.option(
    "--feature-groups",
    metavar="FILE",
    help="Score groups: a .gmt file, or a table with the fields 'group' and 'column'.",
)
@click.option(
    "--iterate", is_flag=True, help="Screen again on what kept columns leave unexplained."
)
@options.output_option
@click.option("--sumstats", metavar="FILE", help="Write every variant's additive test as GWAS-SSF.")
@click.option("--report", metavar="OUT.html", help="Write a page with the result and plots.")
@options.seed_option
@options.jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@options.progress_option
def screen(
    request: options.DataRequest,
    each: bool,
    interactions: bool,
    by: str | None,
    output: str | None,
    report: str | None,
    sumstats: str | None,
    stability: int | None,
    scheduler: str | None,
    kinship_file: str | None,
    **arguments: Any,
) -> None:
    """Rank the columns of FILE by their association with a response.

    FILE is CSV or TSV (also gzipped; - is standard input), Excel, Parquet, Feather, .npy, Zarr,
    .h5ad, a 10x directory or .h5, a GEO series matrix, or one or more PLINK 1 or 2 sets. NAMES are
    repeated or separated by commas.

    \b
    Examples:
      mdcscreen screen genes.csv --target weight
      mdcscreen screen genes.csv --target weight --tau 0.9 --output all.csv
      mdcscreen screen genes.csv --target time --event died --fdr 0.1
      mdcscreen screen genes.csv --target weight --by diet --fdr 0.1
      mdcscreen screen genes.csv --features-in-rows --samples sheet.csv --target dose
    """
    import mdcscreen as ms
    from mdcscreen.api.conflicts import Condition, Option, check_conflicts, describe_options

    interactions = interactions or by is not None
    modes: dict[Option, object] = {
        Condition.EACH: each,
        Condition.INTERACTIONS: interactions,
        Condition.STABILITY: stability,
        Condition.SUMSTATS: sumstats,
    }
    check_conflicts(describe_options(modes))
    groups_file = arguments["feature_groups"]
    _check_outputs(output, report, [*request.paths, *map(Path, filter(None, [groups_file]))])
    arguments["keep"] = _pop_cutoff(arguments)
    arguments["tau"] = arguments["tau"] or None
    arguments["classes"] = bool(request.classes)
    if kinship_file:
        from mdcscreen.io import read_kinship

        if arguments["kinship"] is False:
            raise InputError("--no-kinship cannot be used with `kinship_file`; choose one")
        arguments["kinship"] = read_kinship(kinship_file, request.encoding)
        _check_outputs(output, report, list(arguments["kinship"].paths))
    subjects = arguments["subjects"]
    data = request.read_with_labels(subjects) if subjects else request.read()
    # The table has a row per column, except for groups and pairs, whose count is not yet known.
    row_count = 0 if each or interactions or groups_file else data.shape[1]
    _check_outputs(output, report, list(data.paths), row_count)
    if groups_file:
        from mdcscreen.io.groups import read_groups

        arguments["feature_groups"] = read_groups(groups_file, request.encoding)
    arguments["covariates"] = options.split_names(arguments["covariates"], data)
    is_numeric = bool(arguments["tau"] or arguments["event"])
    is_all_pairs = each and not (request.target or data.default_target)
    y = () if is_all_pairs else request.resolve_response_names(data, is_numeric)
    if sumstats:
        check_sumstats_options(sumstats, [output, report], data, y, each, arguments)
        arguments["pvalues"] = True

    with ExitStack() as connections:
        if scheduler:
            from mdcscreen.engine.dask_tasks import connect_to_scheduler

            data = data.on_cluster(connections.enter_context(connect_to_scheduler(scheduler)))
        if each:
            write_pair_result(ms.screen_each(data, y or data, **arguments), output, report)
            return
        if interactions:
            write_pair_result(ms.screen_interactions(data, y, by, **arguments), output, report)
            return
        if stability:
            from mdcscreen.api.screen_stability import screen_with_stability

            result = screen_with_stability(data, y, stability, **arguments)
        else:
            result = ms.screen(data, y, **arguments)
    has_seed = arguments["rng"] is not None
    write_result(result, output, report, sumstats, has_seed=has_seed, n_jobs=arguments["n_jobs"])


def _pop_cutoff(arguments: dict[str, Any]) -> Any:
    """Remove the cut-off flags from `arguments`, and return the value of `keep` they set."""
    from mdcscreen import FDR, NoiseFloor, PValue, Threshold

    rules: dict[str, Any] = {
        "keep": lambda value: value,
        "fdr": FDR,
        "max_pvalue": PValue,
        "threshold": Threshold,
        "noise_floor": NoiseFloor,
    }
    values = {name: value for name in rules if (value := arguments.pop(name)) is not None}
    if len(values) > 1:
        flags = " and ".join(f"`{name}`" for name in values)
        raise InputError(f"{flags} are cut-offs; choose one")
    return next((rules[name](value) for name, value in values.items()), None)


def _check_outputs(
    output: str | None, report: str | None, input_paths: list[Path], row_count: int = 0
) -> None:
    """Check that `output` can hold `row_count` rows, and that no path is among `input_paths`."""
    from mdcscreen.results.output.files import check_report_path
    from mdcscreen.results.output.tables import check_table_path

    if output and report and Path(output).resolve() == Path(report).resolve():
        raise InputError("`output` and `report` name the same file; use two different paths")
    if output:
        check_table_path(output, input_paths, shape=(row_count, 0))
    if report:
        check_report_path(report, input_paths)
        import_optional_dependency("matplotlib", "plot")
        import_optional_dependency("jinja2", "plot")
