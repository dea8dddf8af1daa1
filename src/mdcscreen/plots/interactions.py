"""`interaction`: the effect of one variable of a pair, by level of the other."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdcscreen.engine.interactions.variables import Variable
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.ranks import compute_mid_ranks
from mdcscreen.plots import style
from mdcscreen.results.interactions import InteractionResult
from mdcscreen.results.output.text import format_cell, truncate_name
from mdcscreen.stats.effects.contrast import is_contrast_reversed
from mdcscreen.stats.regression.cox import compute_expected_events

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A numeric variable with more distinct values than these is cut at quantiles.
_MAX_DISTINCT_CURVES = 4
_CURVE_QUANTILE_COUNT = 3
_MAX_DISTINCT_POSITIONS = 7
# Of a categorical variable on the x axis, only this many of the commonest labels are drawn.
_MAX_LABELS = 10
# The fewest rows that a cell of quantiles is meant to have, and the fewest that one is drawn with.
_TARGET_CELL_SIZE = 15
_MIN_CELL_SIZE = 2
# The curves are shifted by this fraction of the x axis, so that their bars do not overlap.
_CURVE_OFFSET = 0.012


class _Groups(NamedTuple):
    """A partition of the rows. A row that is not drawn has the code -1."""

    codes: Indices
    labels: list[str]
    positions: Floats
    are_quantiles: bool = False


def interaction(
    result: InteractionResult, pair: int | tuple[str, str] = 0, ax: Axes | None = None
) -> Axes:
    """Draw the response against one variable of a pair, with a curve for each level of the other.

    The points are means with one standard error, and are not adjusted for covariates. Two classes
    get the event rate, and censored times the observed over the expected number of events. A
    numeric variable with many values is cut at quantiles.

    Parameters
    ----------
    result
        What `screen_interactions` returned.
    pair
        The pair's row in the result's table, counting from 0, or its two names. The first name is
        on the x axis.
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    effect : The response against one column.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> from mdcscreen import plots
    >>> X = np.random.default_rng(0).normal(size=(200, 50))
    >>> result = ms.screen_interactions(X, X[:, 3] * X[:, 8])
    >>> plots.interaction(result, ("x8", "x3")).get_xlabel()
    'x8'
    """
    variable, other = _find_pair_variables(result, pair)
    ax = style.prepare_axes(ax, (4.8, 3.8))
    is_observed = ~np.isnan(variable.values + other.values)
    curves = _group_rows(
        other, is_observed, _MAX_DISTINCT_CURVES, _CURVE_QUANTILE_COUNT, len(style.PALETTE)
    )
    cell_count = is_observed.sum() // (_TARGET_CELL_SIZE * len(curves.labels))
    quantile_count = int(np.clip(cell_count, 2, _MAX_DISTINCT_POSITIONS))
    cells = _group_rows(variable, is_observed, _MAX_DISTINCT_POSITIONS, quantile_count, _MAX_LABELS)
    numerators, denominators, y_label = _describe_response(result)

    entries: style.LegendEntries = {}
    for index, label in enumerate(curves.labels):
        codes = np.where(curves.codes == index, cells.codes, -1)
        ratios, errors = _estimate_ratios(codes, len(cells.labels), numerators, denominators)
        offset = (index - (len(curves.labels) - 1) / 2) * _CURVE_OFFSET * np.ptp(cells.positions)
        entries[label] = ax.errorbar(
            cells.positions + offset,
            ratios,
            errors,
            color=style.PALETTE[index],
            marker="o",
            markersize=4,
            elinewidth=0.8,
        )
    if not cells.are_quantiles:
        rotation = 30 * (sum(map(len, cells.labels)) > style.count_fitting_characters(ax) / 2)
        alignment = "right" if rotation else "center"
        ax.set_xticks(
            cells.positions, cells.labels, rotation=rotation, ha=alignment, **style.LITERAL_TEXT
        )
    ax.set_xlabel(truncate_name(variable.name, 40), **style.LITERAL_TEXT)
    ax.set_ylabel(y_label, **style.LITERAL_TEXT)
    legend = style.add_legend(
        ax,
        entries,
        style.MAX_LEGEND_COLUMNS,
        title=truncate_name(other.name, 40),
        title_fontsize="small",
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        frameon=False,
    )
    legend.get_title().set(**style.LITERAL_TEXT)
    return ax


def _find_pair_variables(
    result: InteractionResult, pair: int | tuple[str, str]
) -> tuple[Variable, Variable]:
    if not len(result):
        raise InputError("no pair was selected, so there is none to plot; set `keep` to a count")
    if isinstance(pair, int | np.integer) and 0 <= pair < len(result):
        return result.get_pair_variables(int(pair))
    pairs: list[tuple[str, ...]] = list(result.pairs)
    names = tuple(pair) if isinstance(pair, tuple | list) else ()
    if names in pairs:
        return result.get_pair_variables(pairs.index(names))
    if names[::-1] in pairs:
        return result.get_pair_variables(pairs.index(names[::-1]))[::-1]
    raise InputError(
        f"`pair` must be the two names of a selected pair, or a row below {len(result):,}, "
        f"not {pair!r}"
    )


def _group_rows(
    variable: Variable, is_observed: Array, max_distinct: int, quantile_count: int, max_labels: int
) -> _Groups:
    values = variable.values[is_observed]
    levels, level_codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    codes = np.full(len(is_observed), -1)
    if variable.labels:
        drawn = np.sort(np.argsort(-sizes, kind="stable")[:max_labels])
        codes[is_observed] = np.where(
            np.isin(level_codes, drawn), drawn.searchsorted(level_codes), -1
        )
        labels = [truncate_name(variable.labels[int(level)]) for level in levels[drawn]]
        return _Groups(codes, labels, np.arange(len(drawn), dtype=np.float64))
    if len(levels) <= max_distinct:
        codes[is_observed] = level_codes
        return _Groups(codes, list(map(format_cell, levels)), levels)
    quantiles = compute_mid_ranks(values) * quantile_count // len(values)
    codes[is_observed] = np.unique(quantiles, return_inverse=True)[1]
    groups = [variable.values[codes == code] for code in range(codes.max() + 1)]
    labels = [f"{group.min():.3g} to {group.max():.3g}" for group in groups]
    return _Groups(codes, labels, np.array(list(map(np.median, groups))), are_quantiles=True)


def _describe_response(result: InteractionResult) -> tuple[Floats, Floats, str]:
    """Return the row values whose sums have the ratio to draw, and the label of that ratio."""
    response = result.response
    y = response.observed[:, 0]
    name = truncate_name(response.names[0], 30)
    if response.event is not None:
        expected_events = compute_expected_events(y, response.event, np.zeros(len(y)))
        return response.event, expected_events, "Observed / expected events"
    if result.contrast:
        is_event = y == (y.min() if is_contrast_reversed(response) else y.max())
        return (
            1.0 * is_event,
            np.ones(len(y)),
            f"Rate of {name} = {truncate_name(result.contrast.event)}",
        )
    return y, np.ones(len(y)), f"Mean {name}"


@np.errstate(all="ignore")
def _estimate_ratios(
    codes: Indices, cell_count: int, numerators: Floats, denominators: Floats
) -> tuple[Floats, Floats]:
    """Return each cell's ratio of sums, and its standard error by the delta method."""

    def sum_cells(values: Floats) -> Floats:
        return np.asarray(np.bincount(codes + 1, values, cell_count + 1)[1:], np.float64)

    sizes = sum_cells(np.ones(len(codes)))
    totals = np.where(sizes >= _MIN_CELL_SIZE, sum_cells(denominators), np.nan)
    ratios = sum_cells(numerators) / totals
    squares = sum_cells(np.square(numerators - ratios[codes] * denominators))
    return ratios, np.sqrt(squares * sizes / (sizes - 1)) / totals
