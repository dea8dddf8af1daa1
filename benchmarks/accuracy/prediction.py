"""Compare the prediction error of the selected columns with other selectors, on public data.

    python -m benchmarks.accuracy.prediction [--repeats 2] [--trees 500] [--without NAME ...]

Selection is done inside 5-fold cross-validation. The error is the squared error over the variance,
or the misclassification rate. Nothing in mdcscreen was tuned on these results.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from scipy.io import loadmat
from sklearn import ensemble, feature_selection, linear_model, model_selection, svm
from sklearn.preprocessing import scale

import mdcscreen as ms
from benchmarks.harness.tables import print_tables
from benchmarks.harness.workloads import DATA_DIRECTORY

SELECTION_SIZES = 5, 20, 50


def load_data(file_name, response_name):
    data = ms.read(DATA_DIRECTORY / file_name)
    y = data.variable(response_name or data.default_target)
    data = data.drop_columns([] if response_name in data.variables or not response_name else [0])
    return data.source.take(np.arange(data.shape[1])), y


def iter_data_sets():
    """Yield each data set's name, X, y, and whether y holds class labels."""
    yield "cardio", *load_data("cardio.csv", "Ro1"), False
    yield "riboflavin", *load_data("riboflavin.csv.gz", "y"), False
    yield "gasoline", *load_data("gasoline.csv", "octane"), False
    X, y = load_data("rat_eye_full.csv.gz", "TRIM32")
    yield "rat eye, 5,000 most variable", X[:, np.argsort(-X.var(axis=0))[:5000]], y, False
    X, y = load_data("plink/mouse_hs1940.bed", None)
    is_observed = ~np.isnan(y)
    yield "mouse CD8, every tenth SNP", np.nan_to_num(X[is_observed, ::10]), y[is_observed], False
    parts = [load_data(f"leukemia_{part}.csv", "AML") for part in ("train", "test")]
    yield "leukemia", *map(np.concatenate, zip(*parts, strict=True)), True
    yield "SRBCT", *load_data("srbct.csv", "class"), True
    yield "PBMC", *load_data("pbmc68k_reduced.h5ad", "bulk_labels"), True
    for name in "Prostate-GE", "TOX-171", "madelon":
        contents = loadmat(DATA_DIRECTORY / "prediction" / f"{name}.mat")
        yield name, contents["X"].astype(float), contents["Y"].ravel(), True


def compute_screen_scores(X, y, is_classification, **options):
    return ms.screen(X, y, classes=is_classification, **options).scores


def compute_f_statistics(X, y, is_classification):
    return (feature_selection.f_classif if is_classification else feature_selection.f_regression)(
        X, y
    )[0]


def compute_mutual_information(X, y, is_classification):
    suffix = "classif" if is_classification else "regression"
    return getattr(feature_selection, f"mutual_info_{suffix}")(X, y, random_state=0)


def compute_lasso_scores(X, y, is_classification):
    """Rank by order of entry to the path; classes are a multi-task Lasso on their indicators."""
    targets = scale(np.eye(y.max() + 1)[y], with_std=False) if is_classification else y[:, None]
    coefficients = linear_model.lasso_path(X, targets, eps=0.02, alphas=40, tol=1e-3)[1]
    coefficient_norms = np.linalg.norm(coefficients, axis=0)
    entry_steps = np.where(
        coefficient_norms.any(axis=1),
        (coefficient_norms > 0).argmax(axis=1),
        coefficient_norms.shape[1],
    )
    entry_norms = coefficient_norms[
        np.arange(len(coefficient_norms)), entry_steps % coefficient_norms.shape[1]
    ]
    # Ties are broken by the coefficient norm on entry, and then by the F statistic.
    return np.argsort(
        np.lexsort([compute_f_statistics(X, y, is_classification), entry_norms, -entry_steps])
    )


def compute_mrmr_scores(X, y, is_classification):
    """Select by F statistic over mean correlation with those selected, as in mrmr-selection."""
    relevance = compute_f_statistics(X, y, is_classification)
    redundancy = np.zeros(X.shape[1])
    selected = []
    for _ in range(max(SELECTION_SIZES)):
        ratios = relevance / (redundancy if selected else 1)
        ratios[selected] = -1
        selected.append(ratios.argmax())
        redundancy += np.abs(X[:, selected[-1]] @ X / len(X)).clip(0.001)
    return np.bincount(selected, np.arange(len(selected), 0, -1), X.shape[1])


def compute_forest_importances(X, y, is_classification, tree_count):
    forest_class = (
        ensemble.RandomForestClassifier if is_classification else ensemble.RandomForestRegressor
    )
    return (
        forest_class(tree_count, max_features="sqrt", random_state=0).fit(X, y).feature_importances_
    )


def cross_validate(X, y, is_classification, selectors, repeat_count):
    """Return the error as [selector, selection size, model], for a linear model and an RBF SVM."""
    y = np.unique(y.astype(str), return_inverse=True)[1] if is_classification else scale(y)
    splitter_class = (
        model_selection.RepeatedStratifiedKFold
        if is_classification
        else model_selection.RepeatedKFold
    )
    models = linear_model.RidgeCV(np.logspace(-3, 4, 15)), svm.SVR()
    if is_classification:
        models = linear_model.LogisticRegression(max_iter=1000), svm.SVC()
    errors = np.zeros((len(selectors), len(SELECTION_SIZES), len(models)))
    for train, test in splitter_class(n_repeats=repeat_count, random_state=0).split(X, y):
        standardized_X = X[:, np.ptp(X[train], axis=0) > 0]
        standardized_X = (standardized_X - standardized_X[train].mean(axis=0)) / standardized_X[
            train
        ].std(axis=0)
        response = y[train] if is_classification else y[train] - y[train].mean()
        for selector_errors, compute_scores in zip(errors, selectors.values(), strict=True):
            ranking = np.argsort(
                -compute_scores(standardized_X[train], response, is_classification), kind="stable"
            )
            for size_index, model_index in np.ndindex(selector_errors.shape):
                selected_X = standardized_X[:, ranking[: SELECTION_SIZES[size_index]]]
                predictions = (
                    models[model_index].fit(selected_X[train], y[train]).predict(selected_X[test])
                )
                losses = (
                    predictions != y[test] if is_classification else (predictions - y[test]) ** 2
                )
                selector_errors[size_index, model_index] += losses.sum()
    return errors / (repeat_count * len(y))


def create_prediction_table(selectors, repeat_count):
    def tabulate_errors():
        """Mean error over lists of 5, 20 and 50 columns and both models; then over data sets"""
        yield "Data", *selectors
        errors_by_data_set = []
        classification_flags = []
        for name, X, y, is_classification in iter_data_sets():
            errors_by_data_set.append(
                cross_validate(X, y, is_classification, selectors, repeat_count)
            )
            classification_flags.append(is_classification)
            yield name, *(f"{error:.3f}" for error in errors_by_data_set[-1].mean(axis=(1, 2)))
        errors = np.array(errors_by_data_set)
        is_classification = np.array(classification_flags)
        for name, subset in {
            "All": errors,
            "Numbers": errors[~is_classification],
            "Classes": errors[is_classification],
            **{
                f"{size} columns": errors[:, :, [size_index]]
                for size_index, size in enumerate(SELECTION_SIZES)
            },
            "Linear model": errors[..., :1],
            "RBF machine": errors[..., 1:],
        }.items():
            yield f"*{name}*", *(f"{error:.3f}" for error in subset.mean(axis=(0, 2, 3)))

    return tabulate_errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument(
        "--without", nargs="*", default=[], help="selectors, by their names in the header"
    )
    arguments = parser.parse_args()
    selectors = {
        "Adaptive": partial(compute_screen_scores, method="adaptive"),
        "Iterated": partial(compute_screen_scores, iterate=True),
        "MDC-SIS": compute_screen_scores,
        "Omnibus": partial(compute_screen_scores, method="omnibus"),
        "F test": compute_f_statistics,
        "Information": compute_mutual_information,
        "Lasso": compute_lasso_scores,
        "mRMR": compute_mrmr_scores,
        "Forest": partial(compute_forest_importances, tree_count=arguments.trees),
    }
    selectors = {
        name: selector for name, selector in selectors.items() if name not in arguments.without
    }
    warnings.filterwarnings("ignore", module="sklearn")
    if DATA_DIRECTORY.is_dir():
        print_tables({"prediction": [create_prediction_table(selectors, arguments.repeats)]}, [])
    else:
        print("Skipped prediction: set MDCSCREEN_REFERENCE_DATA to the parent of data/")
