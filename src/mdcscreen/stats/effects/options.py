"""The options that decide which effect fields a result's table has."""

from typing import NamedTuple


class FieldOptions(NamedTuple):
    """What is computed beside a column's effect."""

    hypothesis: str | None = None  # that `pvalue_linear` tests, or None without p-values
    has_components: bool = False  # whether selected columns get the tests of `components`
    are_genotypes: bool = False  # if so, a shape is a mode of inheritance

    @property
    def log_pvalue_names(self) -> list[str]:
        """The fields of log p-values. A result's table has them without the prefix "log_"."""
        names = ["log_pvalue_linear"] * bool(self.hypothesis)
        return names + ["log_pvalue_nonlinear", "log_pvalue_dispersion"] * self.has_components
