"""The validated options of a screen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from mdcscreen.methods import find_method
from mdcscreen.methods.capabilities import Capability
from mdcscreen.stats.cutoffs import FDR, CutoffRule, TopK, compute_default_count
from mdcscreen.stats.effects.options import FieldOptions

if TYPE_CHECKING:
    from mdcscreen.data.dataset import Dataset
    from mdcscreen.methods.base import Screener, SinglePassScreener
    from mdcscreen.methods.scorers.base import Scorer
    from mdcscreen.stats.null_model.fitted import FittedNullModel


@dataclass(frozen=True)
class Settings:
    """Everything besides the data that determines a result. `null` is None without p-values."""

    method: str
    tau: tuple[float, ...]
    keep: CutoffRule | None
    null: Literal["mean", "independence"] | None
    classes: bool
    iterate: bool
    seed: int
    # A first-stage log p-value above this is not refined. It may be too low, but stays above this.
    log_pvalue_refinement_threshold: float = 0.0
    tests_slopes: bool = True  # whether a scorer computes `pvalue_linear` along with p-values

    @property
    def screener(self) -> type[Screener]:
        """The class that implements `method`."""
        return find_method(self.method)

    @property
    def single_pass_method(self) -> type[SinglePassScreener] | None:
        """`screener`, or None if it is a multi-pass method."""
        from mdcscreen.methods.base import SinglePassScreener

        return self.screener if issubclass(self.screener, SinglePassScreener) else None

    @property
    def is_search(self) -> bool:
        """Whether scoring takes several passes over the columns."""
        return self.iterate or self.single_pass_method is None

    @property
    def has_credible_sets(self) -> bool:
        """Whether an `FDR` cut-off applies to credible sets, and not to p-values."""
        is_supported = Capability.CREDIBLE_SETS in self.screener.capabilities
        return is_supported and isinstance(self.keep, FDR)

    @property
    def title(self) -> str:
        """The method's name in the literature."""
        title = self.screener.quantile_title if self.tau else self.screener.title
        return self.screener.iterated_title.format(title) if self.iterate else title

    def get_cutoff(self, row_count: int) -> CutoffRule:
        """Return `keep`, or else the default cut-off for `row_count` rows."""
        return self.keep or TopK(compute_default_count(row_count))

    def count_fdr_tests(self, column_count: int, constant_count: int) -> int:
        """Count the tests that a false discovery rate allows for.

        The moderated test omits the columns that it does not test: half of a genome's genes may
        have too few counts. For such filters see Bourgon, Gentleman and Huber (2010, PNAS 107).
        """
        if not self.screener.pools_variances:
            return column_count
        return max(column_count - constant_count, 1)

    def create_field_options(self, data: Dataset) -> FieldOptions:
        """Describe the effect fields that a screen of `data` has."""
        return FieldOptions(self.null, self.method == "omnibus", data.chromosome_set is not None)

    def supports_pvalues(self, has_covariates: bool) -> bool:
        """Return whether the method can compute p-values, with or without covariates."""
        capability = Capability.ADJUSTED_PVALUES if has_covariates else Capability.PVALUES
        return capability in self.screener.capabilities

    def create_scorer(
        self, null_model: FittedNullModel, permuted_models: Sequence[FittedNullModel] = ()
    ) -> Scorer:
        """Create the scorer of a single-pass method for `null_model` and its permutations."""
        assert self.single_pass_method
        return self.single_pass_method.create_scorer(self, null_model, permuted_models)
