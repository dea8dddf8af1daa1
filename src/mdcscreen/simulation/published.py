"""The cells of the paper's Tables 11-24."""

import csv
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

TABLES = range(11, 25)
PAPER_RUNS = 500

_METHOD_BY_PAPER_NAME = {
    "SIS": "sis",
    "SISQ": "sis",
    "MDC-SIS": "mdc",
    "MDC-SISQ": "mdc",
    "DC-SIS": "dc",
    "SIRS": "sirs",
    "NIS": "nis",
    "QaSIS": "qasis",
}


class PublishedScenario(NamedTuple):
    """The arguments of `scenario` behind a cell."""

    name: str
    n: int
    p: int
    rho: float | None
    snr: float | None
    c: float | None

    def __str__(self) -> str:
        parameters = zip(self._fields[1:], self[1:], strict=True)
        return " ".join(
            [self.name, *(f"{key}={value:g}" for key, value in parameters if value is not None)]
        )


class PublishedMethod(NamedTuple):
    """A method under the paper's name for it, at a quantile level or none."""

    name: str
    tau: float | None

    def __str__(self) -> str:
        return self.name if self.tau is None else f"{self.name} {self.tau}"

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `screen` that run it."""
        return {"method": _METHOD_BY_PAPER_NAME[self.name], "tau": self.tau}


class PublishedCell(NamedTuple):
    """A published value: P_all, P_X1 and so on for the top `d`, or S_q05 to S_q95."""

    table: int
    scenario: PublishedScenario
    method: PublishedMethod
    d: int | None
    statistic: str
    value: float

    @property
    def is_excluded(self) -> bool:
        """Whether it is in the NIS rows that only a fit without an intercept produces."""
        return self.table in (14, 15) and self.method.name == "NIS"


def read_published_cells() -> list[PublishedCell]:
    """Read every cell, in the paper's order."""
    _credit, _header, *lines = files(__package__).joinpath("tables.csv").read_text().splitlines()
    return [
        PublishedCell(
            int(table),
            PublishedScenario(
                name, int(n), int(p), *(_parse_optional(float, text) for text in parameters)
            ),
            PublishedMethod(method, _parse_optional(float, tau)),
            _parse_optional(int, d),
            statistic,
            float(value),
        )
        for table, name, n, p, *parameters, method, tau, d, statistic, value in csv.reader(lines)
    ]


def _parse_optional(convert: Callable[[str], Any], text: str) -> Any:
    return convert(text) if text else None
