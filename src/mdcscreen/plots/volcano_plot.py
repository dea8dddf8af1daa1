"""The volcano plot: p-values against the changes between two classes."""

from typing import TYPE_CHECKING

import numpy as np

from mdcscreen.errors import InputError
from mdcscreen.plots import style
from mdcscreen.plots.scores import draw_pvalue_cutoff
from mdcscreen.results.output.display_fields import CHANGE_LABELS
from mdcscreen.results.output.text import truncate_name
from mdcscreen.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LABELED_COLUMNS = 10


def get_change_name(result: Result) -> str | None:
    """Return the field that holds the changes between two classes, if `result` has one."""
    names = CHANGE_LABELS.keys() & result.change_fields.keys()
    return names.pop() if names and result.contrast else None


def volcano(result: Result, ax: Axes | None = None) -> Axes:
    """Draw each column's −log₁₀ p against its `log2_fold_change` or `mean_difference`.

    Parameters
    ----------
    result
        What `screen` returned for two classes: on counts with p-values, or from "moderated".
    ax
        The axes to draw on. The default is a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    pvalue_quantiles : The p-values against their null distribution.

    Examples
    --------
    >>> import numpy as np, mdcscreen as ms
    >>> from mdcscreen import plots
    >>> X = np.random.default_rng(0).normal(size=(6, 500))
    >>> result = ms.screen(X, ["control"] * 3 + ["drug"] * 3, method="moderated")
    >>> plots.volcano(result).get_xlabel()
    'mean difference, drug against control'
    """
    change_name = get_change_name(result)
    if not (change_name and result.contrast):
        raise InputError(
            "a volcano plot needs a response of two classes, and `counts` or `method` 'moderated'"
        )
    y = result.compute_neg_log10_pvalues()
    x = result.change_fields[change_name]
    ax = style.prepare_axes(ax, (5.6, 4.4))
    style.draw_points(ax, x[~result.is_selected], y[~result.is_selected], style.LIGHT, 2.5)
    entries = {}
    for direction, is_in_direction, color in (
        ("lower", x < 0, style.BLUE),
        ("higher", x >= 0, style.RED),
    ):
        is_drawn = result.is_selected & is_in_direction
        points = style.draw_points(ax, x[is_drawn], y[is_drawn], color, 3)
        entries[f"{np.count_nonzero(is_drawn):,} kept, {direction}"] = points
    entries |= draw_pvalue_cutoff(ax, result)

    half_width = 1.08 * np.fmax.reduce(np.abs(x), initial=0) or 1
    ax.set(xlim=(-half_width, half_width), ylim=(0, None), ylabel="−log₁₀ p")
    event, reference = (truncate_name(label, style.MAX_LABEL_LENGTH) for label in result.contrast)
    ax.set_xlabel(
        f"{CHANGE_LABELS[change_name]}, {event} against {reference}", **style.LITERAL_TEXT
    )
    top_indices = result.selected[np.isfinite(x[result.selected])][:MAX_LABELED_COLUMNS]
    names = result.get_names(top_indices)
    style.add_top_legend(ax, entries, style.measure_label_height(names))
    style.annotate_points(ax, x[top_indices], y[top_indices], names)
    return ax
