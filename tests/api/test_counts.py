"""The option `counts`: scaling, the guard for low counts, the default, and ambiguous tables."""

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse, special

import mdcscreen as ms
from mdcscreen.api.counts import apply_counts
from mdcscreen.api.options import check_settings
from mdcscreen.cli import main
from mdcscreen.data.inputs import validate_inputs
from mdcscreen.engine.executor import Executor
from mdcscreen.sklearn import ClassificationScreener, mdc_classif

DISCOVERIES = ms.FDR(0.05)
GROUP = np.repeat(["deep", "shallow"], 15)
IS_SHALLOW = GROUP == "shallow"
THINNED = np.where(IS_SHALLOW, 0.3, 1.0)
MEANS = np.geomspace(1000, 0.5, 200)


def draw_counts(rng, depths, means=MEANS):
    """Draw negative binomial counts. Column 5 is four times higher in the shallow group."""
    rates = np.outer(depths, means) * rng.gamma(25, 1 / 25, (len(depths), len(means)))
    rates[len(depths) // 2 :, 5] *= 4
    return rng.poisson(rates)


def draw_cells(rng, row_count=120):
    depths = rng.lognormal(0, 0.3, row_count) * np.repeat([1, 0.6], row_count // 2)
    return draw_counts(rng, depths, np.geomspace(2, 0.1, 100))


def prepare_inputs(X, y=GROUP, counts=True, method="mdc", **arguments):
    inputs = validate_inputs(X, y, **arguments)
    return apply_counts(inputs, check_settings(method), counts, Executor(1, False))


def write_features_in_rows(directory, X):
    sample_ids = [f"S{index}" for index in range(len(X))]
    genes = pd.Index([f"G{index}" for index in range(X.shape[1])], name="gene")
    pd.DataFrame(X.T, genes, sample_ids).to_csv(directory / "counts.csv")
    pd.DataFrame({"sample": sample_ids, "group": GROUP}).to_csv(directory / "s.csv", index=False)
    return directory / "counts.csv", directory / "s.csv"


def read_features_in_rows(directory, X):
    path, sheet_path = write_features_in_rows(directory, X)
    return ms.read(path, samples=sheet_path, features_in_rows=True)


@pytest.fixture
def bulk(rng):
    return draw_counts(rng, THINNED)


def test_scaling_removes_depth_that_differs_between_groups(bulk):
    assert len(ms.screen(bulk, GROUP, counts=False, keep=DISCOVERIES).selected) > 100
    assert ms.screen(bulk, GROUP, counts=True, keep=ms.FDR(0.01)).selected.tolist() == [5]


def test_scores_are_those_of_log_normalized_counts(rng):
    X = draw_counts(rng, np.tile([1, 3, 2], 10))
    table = prepare_inputs(X).counts
    normalized = X / table.size_factors[:, None]
    expected = ms.screen(np.log2(normalized + 1), GROUP)
    assert_allclose(ms.screen(X, GROUP, counts=True).scores, expected.scores)
    assert_allclose(table.mean_counts, normalized.mean(axis=0))
    assert_allclose(table.log_source.read(3, 9), np.log2(normalized[:, 3:9] + 1))


def test_size_factors_ignore_large_changes_in_one_direction(rng):
    X = draw_counts(rng, THINNED)
    X[IS_SHALLOW, :25] *= 6
    log_errors = np.log(prepare_inputs(X).counts.size_factors / THINNED)
    assert abs(log_errors[IS_SHALLOW].mean() - log_errors[~IS_SHALLOW].mean()) < 0.04


def test_size_factors_are_totals_if_no_column_is_prevalent(bulk, rng):
    X = bulk * (rng.random(bulk.shape) < 0.4)
    ratios = prepare_inputs(X).counts.size_factors / X.sum(axis=1)
    assert_allclose(ratios, ratios[0])


@pytest.mark.parametrize("depths", [np.ones(30), np.tile([0.3, 1, 3], 10)])
def test_low_counts_are_tested_if_depth_is_unrelated_to_the_response(rng, depths):
    assert not prepare_inputs(draw_counts(rng, depths)).counts.is_low_count.any()


@pytest.mark.parametrize("y", [GROUP, np.arange(30.0), np.repeat([0.0, 1, 2, 3, 4, 5], 5)])
def test_low_counts_are_not_tested_if_depth_differs_with_the_response(bulk, y):
    result = ms.screen(bulk, y, counts=True, pvalues=True)
    assert (result.pvalues[MEANS < 10] == 1).all()
    assert (result.scores[MEANS > 25] > 0).all()
    assert any("are not tested" in remark for remark in result.reading.remarks)


def test_guard_that_leaves_no_column_is_an_error(rng):
    X = rng.poisson(np.outer(np.where(IS_SHALLOW, 0.05, 1), np.full(100, 20)))
    with pytest.raises(ms.InputError, match="no column has the mean count"):
        ms.screen(X, GROUP, counts=True)


def test_one_failed_sample_does_not_set_the_low_count_threshold(rng):
    X = draw_counts(rng, THINNED * np.where(np.arange(30) == 29, 0.01, 1))
    assert not prepare_inputs(X).counts.is_low_count[MEANS > 25].any()


@pytest.mark.parametrize(
    "convert", [sparse.csr_array, sparse.csc_matrix, pd.DataFrame, da.from_array, np.float32]
)
def test_storage_does_not_change_scores_and_is_not_modified(bulk, convert):
    X = convert(bulk.astype(float))
    expected = ms.screen(bulk, GROUP, counts=True).scores
    assert_allclose(ms.screen(X, GROUP, counts=True).scores, expected, atol=1e-12)
    assert_array_equal(X.toarray() if sparse.issparse(X) else X, bulk)


def test_sparse_counts_stay_sparse(bulk):
    assert sparse.issparse(prepare_inputs(sparse.csr_array(bulk)).data.source.read(0, 200))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
def test_missing_counts_do_not_lower_size_factors_or_means(bulk, convert):
    X = bulk.astype(float)
    X[0, :30] = np.nan
    table = prepare_inputs(convert(X)).counts
    assert_allclose(table.size_factors, prepare_inputs(bulk).counts.size_factors, rtol=0.15)
    assert_allclose(table.mean_counts, np.nanmean(X / table.size_factors[:, None], axis=0))


def test_categorical_columns_and_named_variables_are_not_counts(bulk, rng):
    frame = pd.DataFrame(bulk).add_prefix("g")
    frame["site"] = rng.choice(["a", "b", "c"], 30)
    frame["age"] = rng.normal(size=30)
    inputs = prepare_inputs(frame, covariates="age")
    assert_array_equal(inputs.data.variable("site"), frame["site"])
    assert_allclose(inputs.counts.size_factors, prepare_inputs(bulk).counts.size_factors)


def test_declared_counts_may_be_fractions(bulk):
    assert ms.screen(bulk * 0.77, GROUP, counts=True, keep=1).selected.tolist() == [5]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [-1, np.inf])
def test_invalid_counts_are_refused_by_column(bulk, convert, value):
    X = bulk.astype(float)
    X[3, 17] = value
    with pytest.raises(ms.InputError, match="the column 'x17' has a negative or infinite value"):
        ms.screen(convert(X), GROUP, counts=True)


def test_empty_sample_and_invalid_option_are_refused(bulk):
    with pytest.raises(ms.InputError, match="`counts` must be True, False or None, not 'yes'"):
        ms.screen(bulk, GROUP, counts="yes")
    bulk[7] = 0
    with pytest.raises(ms.InputError, match=r"row 7 \(counting from 0\) has no counts"):
        ms.screen(bulk, GROUP, counts=True)


def test_screen_each_scales_counts_as_screen_does(bulk):
    expected = ms.screen(bulk, GROUP, counts=True, keep=1)
    markers = ms.screen_each(bulk, GROUP, counts=True, keep=1)
    assert markers.selected_names["shallow"] == ["x5"]
    assert_allclose(markers.to_dict()["score"][-1], expected.scores[5])


def test_screen_each_scales_both_sides_if_y_is_x(bulk):
    X = bulk[:, 6:60]
    assert len(ms.screen_each(X, X, counts=False, keep=DISCOVERIES)) > 2000
    assert len(ms.screen_each(X, X, counts=True, keep=DISCOVERIES)) < 10


def test_stability_and_compare_take_counts(bulk):
    assert ms.stability(bulk, GROUP, draws=4, rng=0, counts=True, keep=1)[5] == 1
    comparison = ms.compare(bulk, GROUP, ["sis"], counts=True, keep=1)
    assert comparison.results["sis"].selected.tolist() == [5]


def test_selector_screens_scaled_counts_and_returns_raw_ones(bulk):
    selector = ClassificationScreener(keep=1, counts=True).fit(bulk[::2], GROUP[::2])
    assert_array_equal(selector.scores_, ms.screen(bulk[::2], GROUP[::2], counts=True).scores)
    assert_array_equal(selector.transform(bulk[1::2]), bulk[1::2, [5]])


def test_low_counts_keep_raw_values_with_depth_as_a_covariate(rng):
    X = sparse.csr_array(draw_cells(rng))
    y = np.arange(120) >= 60
    expected = ms.screen(X, y, covariates=np.log(X.sum(axis=1)))
    for result in ms.screen(X, y, counts=True), ms.screen(anndata.AnnData(X), y):
        assert result.reading.covariates == ("log_total_counts",)
        assert_allclose(result.scores, expected.scores)


def test_counts_false_turns_off_the_depth_of_anndata(rng):
    X = draw_cells(rng)
    y = np.arange(120) >= 60
    result = ms.screen(anndata.AnnData(X), y, counts=False)
    assert result.reading.remarks == result.reading.covariates == ()
    assert_array_equal(result.scores, ms.screen(X, y).scores)


def test_bulk_samples_in_anndata_are_scaled(bulk):
    result = ms.screen(anndata.AnnData(bulk), GROUP)
    assert result.reading.covariates == ()
    assert not any("Adjusted" in remark for remark in result.reading.remarks)
    assert_array_equal(result.scores, ms.screen(bulk, GROUP, counts=True).scores)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("code", [-1, 9999])
@pytest.mark.parametrize("is_read_twice", [False, True])
def test_depth_omits_missing_values(rng, convert, code, is_read_twice):
    X = draw_cells(rng)
    X[::7, 3] = 0
    expected = np.log(X.sum(axis=1))
    X[::7, 3] = code
    cells = anndata.AnnData(convert(X))
    data = ms.read(ms.read(cells) if is_read_twice else cells, missing_values=code)
    assert_allclose(data.variable("log_total_counts"), expected)


def test_file_with_features_in_rows_holds_counts_by_default(bulk, tmp_path):
    path, sheet_path = write_features_in_rows(tmp_path, bulk)
    arguments = ["screen", str(path), "--features-in-rows", "--samples", str(sheet_path)]
    arguments += ["-t", "group", "--fdr", "0.01"]
    scaled = CliRunner().invoke(main, arguments).output
    assert "Counts: divided by size factors" in scaled
    assert "Kept 1 column;" in scaled
    unscaled = CliRunner().invoke(main, [*arguments, "--no-counts"]).output
    assert "Counts:" not in unscaled
    assert "Kept 1" in unscaled
    assert "Kept 1 column;" not in unscaled


def test_genotypes_and_fractions_are_not_counts_by_default(bulk, rng, tmp_path):
    genotypes = rng.binomial(2, 0.3, (30, 200))
    for X in genotypes, bulk + 0.5:
        for data in read_features_in_rows(tmp_path, X), anndata.AnnData(X):
            assert_allclose(ms.screen(data, GROUP).scores, ms.screen(X, GROUP).scores, atol=1e-12)


@pytest.mark.parametrize(
    "options", [{"pvalues": True}, {"keep": DISCOVERIES}, {"keep": ms.NoiseFloor()}]
)
def test_confounded_whole_numbers_are_refused_as_ambiguous(bulk, options):
    with pytest.raises(ms.InputError, match=r"ambiguous.*counts=True.*counts=False"):
        ms.screen(bulk, GROUP, **options)


def test_ambiguity_is_found_for_every_kind_of_response(bulk, rng):
    times = np.arange(1.0, 31)
    with pytest.raises(ms.InputError, match="ambiguous"):
        ms.screen(bulk, times, event=np.arange(30) % 5 > 0, pvalues=True)
    with pytest.raises(ms.InputError, match=r"ambiguous.* with 'y1'"):
        ms.screen_each(bulk, np.column_stack([rng.normal(size=30), times]), pvalues=True)
    with pytest.raises(ms.InputError, match="ambiguous"):
        ms.screen(sparse.csr_array(draw_cells(rng)), np.arange(120) >= 60, pvalues=True)


def test_markers_without_requested_pvalues_get_a_note_on_ambiguity(bulk):
    assert "X is ambiguous" in str(ms.screen_each(bulk, GROUP))
    assert "X is ambiguous" not in str(ms.screen_each(bulk, GROUP, counts=False))


def test_unambiguous_calls_keep_raw_scores(bulk, rng):
    raw_scores = ms.screen(bulk, GROUP, counts=False).scores
    assert_array_equal(ms.screen(bulk, GROUP).scores, raw_scores)
    assert_allclose(mdc_classif(bulk, GROUP)[0], raw_scores)
    assert ms.screen(bulk, np.arange(30) % 2 == 0, pvalues=True).reading.remarks == ()
    depths = rng.lognormal(0, 0.5, 30)
    X = draw_counts(rng, depths)
    y = np.log(depths) + rng.normal(0, 0.2, 30)
    result = ms.screen(X, y, covariates=np.log(X.sum(axis=1)), pvalues=True)
    assert "Counts" not in "".join(result.reading.remarks)


def test_small_association_that_a_depth_covariate_leaves_is_not_refused(rng):
    depths = THINNED * rng.lognormal(0, 0.5, 30)
    X = draw_counts(
        rng, depths * np.where(IS_SHALLOW, 1.04, 1), np.full(2000, 50) * rng.random(2000)
    )
    covariates = pd.DataFrame({"log_depth": np.log(depths)})
    assert ms.screen(X, GROUP, covariates=covariates, pvalues=True).reading.covariates == (
        "log_depth",
    )


def draw_pixels(rng, trait, max_value):
    noise = ndimage.gaussian_filter(rng.normal(size=(len(trait), 8, 8)), (0, 1, 1))
    intensities = np.clip(0.4 + noise + 0.15 * trait[:, None, None], 0, 1)
    return np.rint(max_value * intensities).reshape(len(trait), -1)


def draw_likert_items(rng, trait):
    return np.digitize(trait[:, None] + rng.normal(size=(len(trait), 40)), [-2, -1, 0, 1]) + 1


def draw_dosages(rng, trait, ploidy):
    return rng.binomial(ploidy, special.expit(rng.uniform(-3, 0, 300) + trait[:, None] / 2))


def draw_independent_counts(rng, trait):
    X = rng.poisson(1, (len(trait), 30))
    X[:, :2] = rng.poisson(np.exp(trait), (2, len(trait))).T
    return X


OTHER_WHOLE_NUMBERS = {
    "4-bit pixels": lambda rng, trait: draw_pixels(rng, trait, 16),
    "8-bit pixels": lambda rng, trait: draw_pixels(rng, trait, 255),
    "Likert items": draw_likert_items,
    "diploid dosages": lambda rng, trait: draw_dosages(rng, trait, 2),
    "tetraploid dosages": lambda rng, trait: draw_dosages(rng, trait, 4),
    "counts without a common depth": draw_independent_counts,
}


@pytest.mark.parametrize("kind", OTHER_WHOLE_NUMBERS)
def test_other_whole_numbers_are_not_refused_though_totals_follow_the_response(rng, kind):
    trait = rng.normal(size=100)
    X = OTHER_WHOLE_NUMBERS[kind](rng, trait)
    assert np.corrcoef(X.sum(axis=1), trait)[0, 1] > 0.3
    expected = ms.screen(X, trait, pvalues=True, counts=False)
    assert_array_equal(ms.screen(X, trait, pvalues=True).pvalues, expected.pvalues)


@pytest.mark.parametrize("is_paired", [False, True])
def test_cells_are_summed_by_subject_and_response_value(rng, is_paired):
    X = draw_cells(rng, 240)
    sample_indices = np.arange(240) // 20
    y = sample_indices >= 6
    subjects = sample_indices % 6 if is_paired else sample_indices
    sums = X.reshape(12, 20, -1).sum(axis=1)
    options = {"method": "moderated", "keep": ms.FDR(0.01)}
    expected = ms.screen(sums, y[::20], subjects=subjects[::20], counts=True, **options)
    result = ms.screen(anndata.AnnData(sparse.csr_array(X)), y, subjects=subjects, **options)
    assert result.reading.covariates == ()
    assert result.selected.tolist() == [5]
    assert_allclose(result.scores, expected.scores)
    markers = ms.screen_each(X, y, subjects=subjects, counts=True, **options)
    assert markers.selected_names["True"] == ["x5"]


def test_too_few_summed_subjects_are_refused(rng):
    subjects = np.arange(120) // 30
    with pytest.raises(ms.InputError, match="within `subjects` leaves 4 rows"):
        ms.screen(draw_cells(rng), subjects > 1, subjects=subjects, method="moderated", counts=True)
