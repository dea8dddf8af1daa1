"""`screen_each` against a loop over `screen`."""

import contextlib
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from scipy.stats import chi2

import mdcscreen as ms
from mdcscreen.api.options import check_settings
from mdcscreen.cli import main
from mdcscreen.engine.each import columns, prefilter, responses
from mdcscreen.engine.each.bounds import StatisticBounds, select_boundable_models
from mdcscreen.engine.each.ranking import ScorerStatistics
from mdcscreen.engine.pairs import cutoffs
from mdcscreen.engine.pairs.chi_squares import to_chi_square
from mdcscreen.methods.scorers.column_scores import CONSTANT
from mdcscreen.numerics.block import Block
from mdcscreen.stats.cutoffs import compute_qvalues
from mdcscreen.stats.null_model.independent import fit_independent_model
from mdcscreen.stats.null_model.subjects import fit_subject_model
from mdcscreen.stats.score_tests.pvalue_floor import MAX_CHI_SQUARE

ROW_COUNT = 80
COLUMN_COUNT = 150
RESPONSE_COUNT = 20


def generate_data(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROW_COUNT, COLUMN_COUNT))
    z = rng.normal(size=(ROW_COUNT, 2))
    X[:, 100:] = rng.binomial(2, 0.2, (ROW_COUNT, COLUMN_COUNT - 100))
    X[:, 7] = 1
    Y = (
        X[:, 90 : 90 + RESPONSE_COUNT] * rng.uniform(0.3, 1.5, RESPONSE_COUNT)
        + X[:, :RESPONSE_COUNT] ** 2 / 2
        + rng.normal(size=(ROW_COUNT, RESPONSE_COUNT))
    )
    Y[:, ::3] += z[:, :1] ** 2 + 2 * np.exp(z[:, 1:]) * rng.normal(size=(ROW_COUNT, 7))
    Y[:, 1] = Y[:, 1] > 1
    return X, Y, z


def add_missing_values(values, fraction, seed=1):
    return np.where(np.random.default_rng(seed).random(values.shape) < fraction, np.nan, values)


def assert_matches_loop(result, separate_results, keep, excludes_self=False):
    """`separate_results` holds the result of `screen` for each response."""
    scores = np.array([separate.scores for separate in separate_results])
    tested = ~np.eye(*scores.shape, dtype=bool) if excludes_self else np.full(scores.shape, True)
    expected_mask = np.zeros(scores.shape, bool)
    if isinstance(keep, ms.FDR):
        adjusted = np.ones(scores.shape)
        adjusted[tested] = compute_qvalues(
            np.array([separate.pvalues for separate in separate_results])[tested]
        )
        expected_mask = adjusted <= keep.q
        assert result.qvalues == pytest.approx(adjusted[result.responses, result.columns], rel=1e-6)
    elif isinstance(keep, ms.Threshold):
        expected_mask = tested & (scores >= keep.t)
    else:
        best = np.argsort(np.where(tested, -scores, np.inf), kind="stable")[:, :keep]
        np.put_along_axis(expected_mask, best, True, axis=1)
    assert expected_mask.any()
    assert result.tests == tested.sum()
    pairs = result.responses, result.columns
    assert sorted(np.transpose(pairs).tolist()) == np.argwhere(expected_mask).tolist()
    assert result.scores == pytest.approx(scores[pairs], rel=1e-9)
    if result.pvalues is not None:
        log_pvalues = np.array([separate.log_pvalues for separate in separate_results])
        assert result.log_pvalues == pytest.approx(log_pvalues[pairs], rel=1e-6)


def screen_and_compare(X, Y, keep, excludes_self=False, **options):
    result = ms.screen_each(X, Y, keep=keep, **options)
    options["pvalues"] = result.pvalues is not None
    dense = Y.toarray() if sparse.issparse(Y) else Y
    separate_results = [ms.screen(X, y, **options) for y in dense.T]
    assert_matches_loop(result, separate_results, keep, excludes_self)
    return result


@pytest.mark.parametrize("keep", [4, ms.FDR(0.1), ms.Threshold(0.1)], ids=str)
@pytest.mark.parametrize("method", ["mdc", "sis"])
@pytest.mark.parametrize("adjusted", [False, True])
def test_pairs_match_a_loop_over_screen(method, keep, adjusted):
    X, Y, z = generate_data()
    X[:, ::2] = add_missing_values(X[:, ::2], 0.1)
    Y[:, :2] = add_missing_values(Y[:, :2], 0.1)
    screen_and_compare(X, Y, keep, method=method, covariates=z if adjusted else None)


@pytest.mark.parametrize(
    "options",
    [
        {"tau": 0.7},
        {"tau": (0.3, 0.7)},
        {"null": "mean"},
        {"method": "dc"},
        {"subjects": np.arange(ROW_COUNT) // 2},
        {"kinship": True},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_null_models_and_tests_match_screen(options):
    X, Y, _ = generate_data()
    screen_and_compare(X, Y[:, 2:], ms.FDR(0.2), **options)


def test_a_column_is_not_paired_with_itself():
    X = generate_data()[0][:, 70:100]
    X = X + X[:, ::-1] / 2
    result = screen_and_compare(X, X, ms.FDR(0.05), excludes_self=True)
    assert (
        screen_and_compare(X, X.copy(), 1, excludes_self=True).columns.tolist()
        == list(range(30))[::-1]
    )
    assert result.selected_names["x0"] == ["x29"]


def test_sparse_genotypes_and_files(tmp_path):
    X, Y, z = generate_data()
    counts = X[:, 100:].astype(np.int8)
    screen_and_compare(counts, Y, ms.FDR(0.1), covariates=add_missing_values(z, 0.03))
    result = screen_and_compare(sparse.csr_array(counts * 1.5), sparse.csr_array(Y * (Y > 0)), 3)
    for name, values in {"x": counts * 1.5, "y": Y * (Y > 0)}.items():
        np.save(tmp_path / name, values)
    read = ms.screen_each(ms.read(tmp_path / "x.npy"), ms.read(tmp_path / "y.npy"), keep=3)
    pd.testing.assert_frame_equal(read.to_frame(), result.to_frame())


def test_a_sparse_candidate_is_scored_as_in_a_dense_block():
    """Candidates are scored in small blocks, which may have fewer runs than a sketch has ramps."""
    X, Y, z = generate_data()
    X = X[:, 10:50] * (np.argsort(X[:, 50:90], axis=0) < 5)
    result = ms.screen_each(sparse.csc_array(X), Y, keep=2, covariates=z)
    assert_matches_loop(result, [ms.screen(X, y, covariates=z) for y in Y.T], 2)


@pytest.mark.parametrize("keep", [3, ms.FDR(0.1), ms.FDR(0.4)], ids=str)
def test_memory_limits_do_not_change_the_result(monkeypatch, keep):
    X, Y, z = generate_data()
    X = np.hstack([X, np.random.default_rng(2).normal(size=(ROW_COUNT, 3000))])
    expected = ms.screen_each(X, Y, keep=keep, covariates=z).to_frame()
    monkeypatch.setattr(columns, "MAX_COPY_BYTES", 1)
    monkeypatch.setattr(responses, "MAX_BATCH_BYTES", 120_000)
    monkeypatch.setattr(cutoffs, "MAX_EXPECTED_DISCOVERIES", 1)
    monkeypatch.setattr(prefilter, "MAX_RETAINED_PAIRS", 0)
    monkeypatch.setattr(prefilter, "MAX_RETAINED_FRACTION", 1e-4)
    pd.testing.assert_frame_equal(
        ms.screen_each(X, Y, keep=keep, covariates=z).to_frame(), expected
    )


def generate_difficult_variables(rng, n, z, count_per_kind):
    """Variables with light tails, heavy tails, rare values or dependence on a covariate."""
    shape = n, count_per_kind
    normal = rng.normal(size=shape)
    row_indices = np.arange(n)[:, None]
    order = np.argsort(rng.random(shape), axis=0)
    kinds = [
        normal,
        rng.random(shape),
        rng.lognormal(0, 1.5, shape),
        rng.standard_cauchy(shape),
        order % 2,
        order < rng.integers(1, 9, count_per_kind),
        rng.binomial(2, rng.uniform(0.03, 0.5, count_per_kind), shape),
        rng.poisson(0.3, shape) * rng.lognormal(size=shape),
        rng.normal(size=shape) + (row_indices == 0) * n**0.5 * rng.uniform(0.3, 3, count_per_kind),
        rng.normal(size=shape) / 3 + z[:, :1],
        rng.normal(size=shape) / 3 + z[:, :1] ** 2,
        rng.normal(size=shape) * np.exp(z[:, 1:2] / 2),
        rng.logistic(size=shape) + 2 * z[:, :1] > 2,
    ]
    return np.hstack(kinds, dtype=float)


def generate_difficult_data(seed, n, columns_per_kind):
    """Half of the columns depend on a response, and a third have missing values."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, 2))
    X = generate_difficult_variables(rng, n, z, columns_per_kind)
    Y = generate_difficult_variables(rng, n, z, 2)
    Y = Y[:, np.ptp(Y, axis=0) > 0]
    for column_index in range(0, X.shape[1], 2):
        y = np.argsort(np.argsort(Y[:, rng.integers(Y.shape[1])])) / n
        row_order = np.argsort(y + rng.normal(size=n) * rng.exponential(0.7))
        X[row_order, column_index] = np.sort(X[:, column_index])
    X[:, ::3] = add_missing_values(
        X[:, ::3], rng.choice([0.02, 0.3, 0.7], X[:, ::3].shape[1]), seed
    )
    return X, Y, z


def compute_bounds_and_statistics(seed, n, method, keep, adjusted):
    """Return each pair's bound and exact statistic, and the fraction of e'e on its rows."""
    X, Y, z = generate_difficult_data(seed, n, 32)
    covariates = {"a": z[:, 0], "b": z[:, 1]} if adjusted else None
    null_models = []
    for y in Y.T:
        with contextlib.suppress(ms.InputError):  # the covariates separate two classes
            null_models.append(fit_independent_model({"y": y}, covariates=covariates))
    settings = check_settings(method, keep=keep)
    is_bounded, basis = select_boundable_models(settings, null_models)
    null_models = [null_models[index] for index in np.flatnonzero(is_bounded)]
    compute_bounds = StatisticBounds(settings, null_models, basis)
    bounds = np.hstack([chunk for _, chunk in compute_bounds(Block.from_array(X))])
    statistics = []
    for null_model in null_models:
        scored = settings.create_scorer(null_model)(Block.from_array(X))
        exact = chi2.isf(np.exp(scored.log_pvalues), 1) if settings.null else scored.scores
        statistics.append(np.where(scored.states == CONSTANT, -np.inf, exact))
    fractions = []
    for null_model in null_models:
        targets = np.ma.array(np.broadcast_to(null_model.targets, X.shape), mask=np.isnan(X))
        fractions.append(targets.var(axis=0).filled(0) * targets.count(axis=0))
        fractions[-1] /= np.square(null_model.targets).sum()
    return bounds, np.transpose(statistics), np.transpose(fractions)


@pytest.mark.parametrize(("n", "seed"), [(12, 3), (30, 0), (600, 10)])
@pytest.mark.parametrize("method", ["mdc", "sis"])
@pytest.mark.parametrize("adjusted", [False, True])
def test_bounds_hold_on_difficult_data(n, seed, method, adjusted):
    bounds, chi_squares, _ = compute_bounds_and_statistics(seed, n, method, ms.FDR(0.05), adjusted)
    assert (chi_squares > min(n / 2, 20)).sum() > 5
    assert np.median(bounds[np.isfinite(bounds)]) < 4
    assert (bounds >= np.minimum(chi_squares, MAX_CHI_SQUARE)).all()
    bounds, scores, variance_fractions = compute_bounds_and_statistics(seed, n, method, 5, adjusted)
    assert (bounds >= scores).all()
    if not adjusted:
        is_finite = np.isfinite(bounds)
        assert is_finite.mean() > 0.8
        # The margin for rounding is relative to e'e on all rows.
        tolerances = 1e-3 * scores[is_finite] + 1e-6 / variance_fractions[is_finite]
        assert (bounds[is_finite] - scores[is_finite] <= tolerances).all()


@pytest.mark.parametrize(
    ("method", "null", "rows_per_subject"),
    [
        ("mdc", None, 1),
        ("mdc", "mean", 1),
        ("mdc", None, 3),
        ("nis", None, 1),
        ("omnibus", None, 1),
    ],
)
@pytest.mark.parametrize("adjusted", [False, True])
def test_refinement_lowers_no_pvalue(method, null, rows_per_subject, adjusted):
    """Where there are no bounds, the prefilter relies on the unrefined p-values."""
    X, Y, z = generate_difficult_data(5, 90, 8)
    block = Block.from_array(X)
    settings = check_settings(method, keep=ms.FDR(0.05), null=null)
    subjects = np.arange(90) // rows_per_subject
    covariates = {"a": z[:, 1]} if adjusted else None
    for y in Y.T[::2]:
        null_model = fit_subject_model({"y": y}, subjects, covariates=covariates)
        ((_, statistics),) = ScorerStatistics(settings, [null_model], are_classes=False)(block)
        scored = settings.create_scorer(null_model)(block)
        is_varying = scored.states != CONSTANT
        assert (statistics[:, 0] >= to_chi_square(scored.log_pvalues) - 1e-9)[is_varying].all()


@pytest.mark.parametrize("seed", range(8))
def test_pairs_match_a_loop_over_screen_on_difficult_data(seed):
    """The bits of `seed` choose the method, the covariates and the size of the sample."""
    X, Y, z = generate_difficult_data(seed, 150 if seed & 4 else 24, 8)
    options = {"method": "sis" if seed & 1 else "mdc", "covariates": z if seed & 2 else None}
    separate_results = {}
    for response_index, y in enumerate(Y.T):
        with contextlib.suppress(ms.InputError):  # the covariates separate two classes
            separate_results[response_index] = ms.screen(X, y, pvalues=True, **options)
    Y = Y[:, list(separate_results)]
    for keep in 1, 6, ms.Threshold(0.25), ms.FDR(0.05 if seed & 4 else 0.25), ms.FDR(0.6):
        result = ms.screen_each(X, Y, keep=keep, **options)
        assert_matches_loop(result, list(separate_results.values()), keep)


@pytest.mark.parametrize("method", ["mdc", "sis"])
@pytest.mark.parametrize("response", ["five cases", "log-normal"])
@pytest.mark.parametrize("max_retained_pairs", [0, prefilter.MAX_RETAINED_PAIRS])
def test_pairs_without_a_finite_bound_are_scored(monkeypatch, method, response, max_retained_pairs):
    """A column's complete rows can hold almost none of the variance of such responses."""
    monkeypatch.setattr(prefilter, "MAX_RETAINED_PAIRS", max_retained_pairs)
    monkeypatch.setattr(prefilter, "MAX_RETAINED_FRACTION", 0)
    rng = np.random.default_rng(0)
    if response == "five cases":
        Y = 1.0 * (np.argsort(rng.random((100, 16)), axis=0) < 5)
    else:
        Y = rng.lognormal(0, 3, (33, 16))
    X = add_missing_values(rng.normal(size=(len(Y), 500)), rng.uniform(0, 0.7, 500))
    assert len(screen_and_compare(X, Y, 5, method=method)) == 5 * 16


def test_the_result_holds_no_reference_to_the_input():
    X, Y, _ = generate_data()
    references = weakref.ref(X), weakref.ref(Y)
    expected = ms.screen_each(X, Y, keep=2).to_frame()
    result = ms.screen_each(X, Y, keep=2)
    del X, Y
    assert [reference() for reference in references] == [None, None]
    pd.testing.assert_frame_equal(result.to_frame(), expected)


def test_the_summary_reports_notes_that_differ_between_responses():
    X, Y, z = generate_data()
    summary = repr(
        ms.screen_each(X, Y[:, 2:8], covariates=z, subjects=np.arange(ROW_COUNT) // 2, keep=1)
    )
    assert "each response has its own curves and variance model" in summary
    assert "Subjects: 40\n" in summary


def generate_cells(n=400):
    """Counts with a class of 12. Each class has two elevated genes and one absent gene."""
    rng = np.random.default_rng(0)
    labels = np.repeat(["10", "2", "ctrl"], [12, 150, n - 162])
    rates = np.full((n, 60), 0.4)
    depth = rng.lognormal(0, 0.3, n)
    for class_index, label in enumerate(np.unique(labels)):
        rates[:, 3 * class_index + 2] = 8
        rates[labels == label, 3 * class_index : 3 * class_index + 3] = 4, 3, 0
    return rng.poisson(rates * depth[:, None]), labels, np.log(depth)


@pytest.mark.parametrize("method", ["mdc", "omnibus"])
@pytest.mark.parametrize("adjusted", [False, True])
def test_markers_match_screen_and_rank_higher_columns_first(method, adjusted):
    counts, labels, depth = generate_cells()
    X = sparse.csr_array(counts)
    options = {"covariates": depth if adjusted else None}
    options["method"] = method
    result = ms.screen_each(X, labels, keep=ms.FDR(0.01), **options)
    separate_results = [
        ms.screen(X, labels == name, pvalues=True, **options) for name in result.response_names
    ]
    assert_matches_loop(result, separate_results, ms.FDR(0.01))
    top = ms.screen_each(X, labels, keep=2, **options)
    for class_index, (label, rows) in enumerate(result.to_frame().groupby("response")):
        markers = f"x{3 * class_index}", f"x{3 * class_index + 1}"
        assert set(top.selected_names[label]) >= {markers[0]}
        assert top.selected_names[label] == rows.name[:2].tolist()
        assert set(markers) <= set(rows.name[rows.effect > 0])
        assert (np.diff(np.sign(rows.effect)) <= 0).all()
        absent_gene = rows.set_index("name").loc[f"x{3 * class_index + 2}"]
        assert (absent_gene.mean_in, absent_gene.nonzero_in) == (0, 0)
        assert absent_gene["shape"] == f"lower in {label}"
        outside = counts[labels != label, 3 * class_index + 2]
        assert absent_gene.mean_out == pytest.approx(outside.mean())
        assert absent_gene.nonzero_out == pytest.approx((outside > 0).mean())


def test_a_class_in_few_subjects_is_not_called_constant():
    rng = np.random.default_rng(0)
    donors = np.repeat(np.arange(20), 30)
    labels = rng.choice(["B", "T"], len(donors))
    labels[(donors < 4) & (rng.random(len(donors)) < 0.3)] = "R"
    X = rng.normal(size=(len(donors), 40))
    X[labels == "R", 7] += 3
    result = ms.screen_each(X, labels, subjects=donors, keep=1)
    assert result.skipped == ()
    assert result.selected_names["R"] == ["x7"]


def test_markers_of_numbered_classes_with_missing_values():
    counts, labels, _ = generate_cells()
    X = add_missing_values(counts, 0.1)
    y = np.select([labels == "10", labels == "2"], [10, 2], np.nan)
    table = ms.screen_each(X, y, classes=True, keep=1).to_frame()
    assert table.response.tolist() == ["2", "10"]
    values = X[y == 10, int(table.name[1][1:])]
    assert table.mean_in[1] == pytest.approx(np.nanmean(values))
    assert table.nonzero_in[1] == pytest.approx((values[values == values] > 0).mean())


@pytest.fixture
def frame():
    X, Y, z = generate_data()
    frame = pd.DataFrame(add_missing_values(X[:, 88:104], 0.05)).add_prefix("g")
    group = np.array(["u", "v", "w"])[np.arange(ROW_COUNT) % 3]
    return frame.assign(
        group=group, a=Y[:, 2] + (group == "v") * 3, b=Y[:, 1] > 0, c=Y[:, 4], z=z[:, 0]
    )


def test_the_table_has_the_rows_of_screen(frame):
    frame.loc[:5, "c"] = np.nan
    options = {"keep": 3, "covariates": "z", "pvalues": True}
    result = ms.screen_each(frame, ("a", "b", "c"), **options)
    original_frame = frame.copy()
    frame.iloc[:, :16] = 0.0  # this must not affect the fields that are computed lazily
    table = pickle.loads(pickle.dumps(result)).to_frame()
    assert table.name[0] == "group"
    for name, rows in table.groupby("response"):
        separate = ms.screen(
            original_frame.drop(columns=list({"a", "b", "c"} - {name})), name, **options
        )
        expected = separate.to_frame().head(3).drop(columns="qvalue").reset_index(drop=True)
        assert table.columns.tolist() == ["response", *expected]
        actual = rows.drop(columns="response").reset_index(drop=True)
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-6)


def test_responses_that_cannot_be_screened_are_skipped():
    X, Y, _ = generate_data()
    Y[:, 0] = 1
    Y[4:, 3] = np.nan
    result = ms.screen_each(X, Y, keep=1)
    assert (len(result), result.tests) == (RESPONSE_COUNT - 2, (RESPONSE_COUNT - 2) * COLUMN_COUNT)
    assert result.selected_names["y0"] == []
    assert "2 responses skipped; for example, the response 'y0' is constant" in repr(result)
    with pytest.raises(ms.InputError, match="constant"):
        ms.screen_each(X, np.ones((ROW_COUNT, 2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "adaptive"}, "'adaptive' cannot be used with screen_each"),
        ({"iterate": True}, "`iterate` cannot"),
        ({"keep": ms.NoiseFloor()}, "NoiseFloor cut-off cannot"),
        ({"event": np.ones(ROW_COUNT)}, "`event` cannot"),
        ({"feature_groups": [0] * COLUMN_COUNT}, "`feature_groups` cannot"),
        ({"classes": True}, r"`classes`\) cannot be used with several"),
        ({"Y": np.ones((ROW_COUNT - 1, 2))}, "`Y` has 79 rows"),
        ({"Y": ["a", "b"] * 40, "tau": 0.5}, r"`classes`\) cannot be used with `tau`"),
        ({"Y": ("x1", "x2"), "covariates": "x2"}, "'x2' is named twice"),
        (
            {"Y": np.c_[np.arange(ROW_COUNT), [np.inf, *range(ROW_COUNT - 1)]]},
            "'y1' is infinite in row 0",
        ),
        (
            {"X": np.c_[np.arange(ROW_COUNT), [np.inf, *range(ROW_COUNT - 1)]]},
            "'x1' is infinite in row 0",
        ),
        (
            {"X": pd.DataFrame(np.eye(ROW_COUNT)), "Y": pd.DataFrame(np.eye(ROW_COUNT))[::-1]},
            "index of `Y` differs",
        ),
    ],
)
def test_invalid_arguments_are_refused(options, message):
    X, Y, _ = generate_data()
    with pytest.raises(ms.InputError, match=message):
        ms.screen_each(**{"X": X, "Y": Y, **options})


@pytest.mark.parametrize(
    "arguments",
    [["-t", "<b>$k$"], ["-t", "a,c", "--fdr", "0.1"], ["--keep", "1"], ["--threshold", "5"]],
    ids=["markers", "responses", "network", "nothing kept"],
)
def test_command_line_writes_table_and_report(frame, tmp_path, arguments):
    frame.rename(columns={"group": "<b>$k$", "g4": "<b>$g$"}).to_csv(
        tmp_path / "d.csv", index=False
    )
    files = ["-o", str(tmp_path / "out.csv"), "--report", str(tmp_path / "page.html")]
    run = CliRunner().invoke(
        main, ["screen", str(tmp_path / "d.csv"), "--each", *arguments, *files]
    )
    assert run.exit_code == 0, run.output
    table = pd.read_csv(tmp_path / "out.csv")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert f"Kept {len(table)} of" in run.stderr
    assert table.columns[:4].tolist() == ["response", "rank", "name", "score"]
    assert ("<img" in page) == ("--threshold" not in arguments) == (len(table) > 0)
    assert "<b>" not in page
    assert not (table.response == table.name).any()


def test_one_event_in_a_rare_level_does_not_split_a_covariate():
    totals = np.random.default_rng(0).lognormal(5, 0.4, 5000).round().astype(int)
    sizes = np.bincount(totals)
    y = (np.arange(5000) < 10) | np.isin(totals, np.flatnonzero(sizes[100:300] == 2)[:2] + 100)
    y[np.flatnonzero(sizes[totals] <= 3)[:2]] = True
    assert (
        fit_independent_model({"y": 1.0 * y}, covariates={"depth": np.log(totals)}).basis.rank < 25
    )


@pytest.mark.parametrize("keep", [7, ms.FDR(0.2), ms.Threshold(0.004)], ids=str)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_markers_of_all_classes_at_once_match_each_class_alone(monkeypatch, convert, keep):
    rng = np.random.default_rng(5)
    labels = rng.permutation(np.repeat(list("abcde"), [200, 120, 60, 17, 3]))
    X = rng.lognormal(size=(400, 96)) * (rng.random((400, 96)) < rng.uniform(0.02, 0.7, 96))
    X[:, :20] *= 1 + 3 * (labels[:, None] == rng.choice(list("abcde"), 20))
    X[:, 10:30] = np.round(X[:, 10:30])
    X[:, 30:40] *= rng.choice([-1, 1], (400, 10))
    X[:, 40] = 1e6 + rng.normal(size=400) + (labels == "b")
    X[:, 41] = 0
    result = ms.screen_each(convert(X), labels, keep=keep)
    assert result.pvalues.min() < 1e-8
    monkeypatch.setattr(responses.ResponseSet, "class_scorer", None)
    expected = ms.screen_each(convert(X), labels, keep=keep)
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame(), rtol=1e-6)
