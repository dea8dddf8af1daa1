"""Plots of a result. Each function draws on the axes given, or on new ones, and returns them."""

from mdcscreen.plots.comparison import method_ranks
from mdcscreen.plots.effect_grid import effect, effects
from mdcscreen.plots.interactions import interaction
from mdcscreen.plots.pairs import dot_plot, heat_map
from mdcscreen.plots.qq import pvalue_quantiles
from mdcscreen.plots.scores import manhattan, ranked_scores, scores_in_order
from mdcscreen.plots.volcano_plot import volcano

__all__ = [
    "dot_plot",
    "effect",
    "effects",
    "heat_map",
    "interaction",
    "manhattan",
    "method_ranks",
    "pvalue_quantiles",
    "ranked_scores",
    "scores_in_order",
    "volcano",
]
