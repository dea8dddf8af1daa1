"""Simulated models, the comparison of screening methods on them, and the paper's tables."""

from mdcscreen.simulation.agreement import Reproduction
from mdcscreen.simulation.comparison import Comparison, compare
from mdcscreen.simulation.criteria import Performance
from mdcscreen.simulation.model import Model
from mdcscreen.simulation.predictors import autoregressive, equicorrelated
from mdcscreen.simulation.reproduction import reproduce
from mdcscreen.simulation.scenarios import SCENARIOS, scenario

__all__ = [
    "SCENARIOS",
    "Comparison",
    "Model",
    "Performance",
    "Reproduction",
    "autoregressive",
    "compare",
    "equicorrelated",
    "reproduce",
    "scenario",
]
