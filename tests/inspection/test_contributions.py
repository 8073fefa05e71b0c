import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model, neighbors
from sklearn.exceptions import NotFittedError

import tercet
from tercet import SVC, SVR, LogisticRegression, Ridge, explain
from tercet.auto.member import Member, Part
from tercet.auto.screening import without_columns
from tercet.data.dataset import ingest
from tercet.inspection import contributions
from tests.inspection.brute_force import by_background, shapley_values
from tests.inspection.samples import foreign, mixed_table, output_on
from tests.listed import for_each


def classifiers():
    return [
        ("tree", tercet.C45Classifier()),
        ("boost", tercet.GradientBoostingClassifier(n_estimators=5)),
        ("linear", LogisticRegression(standardize=True)),
    ]


def regressors():
    return [
        ("tree", tercet.DecisionTreeRegressor(max_depth=4)),
        ("linear", Ridge(standardize=True)),
    ]


def numbers(n_columns, rows=200):
    X = np.random.default_rng(0).normal(size=(rows, n_columns))
    return X, X[:, 0] * X[:, 1] * X[:, 2] + X[:, 3] + 5


@for_each()
def test_every_estimator_adds_up_also_when_loaded_and_on_one_row(listed, tmp_path):
    for n_classes in (2, 3) if listed.classifies else (0,):
        X, y = mixed_table(n_classes, rows=120)
        X = X.drop(columns="day") if n_classes == 3 else X
        model = listed.make(standardize=True).fit(X, y)
        found = explain(model, X[:6])
        assert found.values.shape == (6, X.shape[1], 3)[: 2 + (n_classes == 3)]
        assert_allclose(found.output, output_on(found.scale, model, X[:6]), atol=1e-6)
        assert found.values.any()
        tercet.save(model, tmp_path / "model.tercet")
        alone = explain(tercet.load(tmp_path / "model.tercet"), X[4:5])
        assert_allclose(alone.values[0], found.values[4], atol=1e-6)


@pytest.mark.parametrize(
    ("model", "n_classes", "scale"),
    [
        (Ridge(standardize=True), 0, "prediction"),
        (LogisticRegression(standardize=True), 3, "decision function"),
        (SVC(kernel="linear", standardize=True, probability=True), 2, "log odds"),
        (
            SVC(kernel="linear", standardize=True, decision_function_shape="ovo"),
            3,
            "decision function",
        ),
        (SVC(standardize=True), 3, "decision function"),
        (tercet.AdaBoostRegressor(n_estimators=5), 0, "prediction"),
        (tercet.BaggingClassifier(n_estimators=3, max_features=2), 3, "probability"),
        (tercet.BaggingRegressor(SVR(standardize=True), 3, max_features=3), 0, "prediction"),
        (
            tercet.VotingClassifier(classifiers(), voting="soft", weights=[3, 1, 2]),
            3,
            "probability",
        ),
        (tercet.VotingClassifier(classifiers(), voting="majority"), 2, "vote share"),
        (
            tercet.VotingRegressor([*regressors(), ("other", foreign(linear_model.Ridge()))]),
            0,
            "prediction",
        ),
        (tercet.StackingClassifier(classifiers(), cv=2), 2, "log odds"),
        (
            tercet.StackingClassifier(classifiers(), cv=2, stack_method="predict"),
            3,
            "decision function",
        ),
        (
            tercet.StackingClassifier(classifiers()[1:], cv=2, stack_method="decision_function"),
            2,
            "log odds",
        ),
        (tercet.StackingRegressor(regressors(), cv=2), 0, "prediction"),
        (tercet.StackingRegressor(regressors(), cv=2, passthrough=True), 0, "prediction"),
        (tercet.StackingRegressor(regressors(), SVR(), cv=2), 0, "prediction"),
        (foreign(neighbors.KNeighborsClassifier()), 3, "probability"),
    ],
    ids=lambda value: value if isinstance(value, str | int) else type(value).__name__,
)
def test_values_equal_brute_force(model, n_classes, scale):
    X, y = mixed_table(n_classes, rows=150)
    row, background = X[X["w[kg]"].isna()][:1], X[20:35]
    found = explain(model.fit(X, y), row, background=background)
    expected, base = shapley_values(
        by_background(lambda Z: output_on(scale, model, Z), row, background), 4
    )
    assert (found.scale, found.exact) == (scale, True)
    assert_allclose(found.values[0], expected, atol=1e-5)
    assert_allclose(found.base_values[0], base, atol=1e-5)


def test_an_automatic_blend_of_plain_and_transformed_parts():
    X, y = mixed_table(rows=60)
    model = tercet.AutoRegressor(time_limit=0.5).fit(X, y)
    tree, ridge = (member.fit(X, y) for _, member in regressors())
    model.members_ = [Member("a", [Part(tree), Part(ridge)]), Member("b", [Part(ridge, None, 9.0)])]
    model.weights_, model.bias_ = np.array([0.7, 0.3]), np.array([2.0])
    expected, base = shapley_values(by_background(model.predict, X[:1], X[1:9]), 4)
    found = explain(model, X[:1], background=X[1:9])
    assert_allclose([*found.values[0], *found.base_values], [*expected, base])


@pytest.mark.filterwarnings("ignore:Column 'id'")
def test_an_automatic_classifier_gives_nothing_to_the_id_that_it_left_out():
    X, y = mixed_table(3, rows=120)
    X["id"] = [f"row {i}" for i in range(len(X))]
    model = tercet.AutoClassifier(time_limit=0.5).fit(X, y)
    found = explain(model, X[:2])
    assert_allclose(found.output, model.predict_proba(X[:2]), atol=1e-6)
    assert_allclose(found.values[:, 4], 0, atol=1e-6)


def test_members_that_saw_one_class_keep_bagging_exact():
    X, _ = numbers(20, rows=30)
    model = tercet.BaggingClassifier(n_estimators=10, random_state=0).fit(X, np.arange(30) == 0)
    assert min(len(member.classes_) for member in model.estimators_) == 1
    found = explain(model, X)
    assert found.exact
    assert_allclose(found.output, model.predict_proba(X)[:, 1], atol=1e-12)


def test_a_linear_model_is_compared_with_its_training_means():
    X, y = numbers(5)
    model = Ridge().fit(X, y)
    found = explain(model, X[:3])
    assert_allclose(found.values, model.coef_ * (X[:3] - X.mean(axis=0)))
    assert_allclose(found.base_values, model.predict(X).mean())


def test_an_average_of_exact_members_is_exact_however_wide():
    X, y = numbers(30)
    model = tercet.StackingRegressor(regressors(), refit=True).fit(X, y)
    found, members = explain(model, X[:5]), [explain(m, X[:5]).values for m in model.estimators_]
    assert found.exact
    assert_allclose(
        found.values, np.tensordot(model.final_estimator_.coef_, members, 1), atol=1e-12
    )


def test_log_links_and_precomputed_kernels():
    X, y = numbers(4, rows=40)
    counts = tercet.GradientBoostingRegressor(loss="poisson", n_estimators=5).fit(X, np.abs(y))
    assert explain(counts, X).scale == "log prediction"
    assert_allclose(explain(counts, X).output, np.log(counts.predict(X)))
    machine = SVR(kernel="precomputed").fit(X @ X.T, y)
    assert_allclose(explain(machine, X @ X.T).output, machine.predict(X @ X.T))


def test_sampling_is_seeded_adds_up_and_converges():
    X, y = numbers(10)
    model = SVR(C=10).fit(X, y)

    def values(**options):
        found = explain(model, X[:3], background=X[-4:], **options)
        assert_allclose(found.output, model.predict(X[:3]), atol=1e-9)
        assert found.exact == (options.get("n_permutations") == 1000)
        return found.values

    exact, sampled = values(n_permutations=1000), values(n_jobs=1)
    assert (sampled == values(n_jobs=2)).all() and (sampled != values(random_state=1)).any()
    assert np.abs(sampled - exact).max() < np.abs(values(n_permutations=2) - exact).max()
    assert_allclose(sampled, exact, atol=0.05 * np.abs(exact).max())


def test_stand_ins_are_spread_like_the_training_rows():
    X = np.random.default_rng(0).exponential(size=(2000, 3)) + 100
    y = X @ [3, 1, 0]
    model = tercet.AdaBoostRegressor(tercet.DecisionTreeRegressor(max_depth=6), random_state=0)
    found = explain(model.fit(X, y), X[:30])
    assert abs(found.base_values[0] - y.mean()) < 0.15 * y.std()
    assert_allclose(found.values, (X[:30] - X.mean(axis=0)) * [3, 1, 0], atol=0.4 * y.std())


@pytest.mark.parametrize(
    "container", [lambda X: X, pl.from_pandas, lambda X: pl.from_pandas(X).to_arrow()]
)
def test_a_foreign_member_gets_the_callers_container(container):
    class Picky(linear_model.Ridge):
        def fit(self, X, y):
            self.seen_ = type(X), pl.DataFrame(X).schema
            return self

        def predict(self, X):
            assert (type(X), pl.DataFrame(X).schema) == self.seen_
            return 1.0 * (pl.DataFrame(X)["开"].to_numpy())

    X, y = mixed_table()
    X = X.assign(day=X["day"].dt.as_unit("us").dt.tz_localize("Asia/Tokyo"))
    model = tercet.VotingRegressor([("picky", Picky()), *regressors()]).fit(container(X), y)
    found = explain(model, container(X[:1]))
    assert_allclose(found.output, model.predict(container(X[:1])))
    assert found.values[0, 3] != 0


def test_a_model_that_remembers_nothing_is_compared_with_the_rows_themselves():
    X, y = numbers(4, rows=20)
    model = linear_model.Ridge().fit(X, y)
    assert_allclose(explain(model, X).values, model.coef_ * (X - X.mean(axis=0)))
    with pytest.warns(UserWarning, match="pass background="):
        assert not explain(model, X[:1]).values.any()


@pytest.mark.parametrize(
    "model", [Ridge(), SVR(), SVR(kernel="linear"), tercet.AdaBoostRegressor()]
)
def test_sparse_rows_give_what_their_dense_copy_gives(model, monkeypatch):
    X, y = numbers(15)
    X = np.where(X > 0.7, X, 0)
    dense = explain(model.fit(sparse.csr_array(X), y), X[:5])
    monkeypatch.setattr(contributions, "CELLS_PER_BLOCK", 30)
    assert_allclose(explain(model, sparse.csr_array(X[:5])).values, dense.values, atol=1e-5)


def test_sampling_keeps_wide_rows_sparse():
    X = sparse.random_array((40, 50_000), density=2e-4, rng=np.random.default_rng(0), format="csr")
    members = [("kernel", SVC(probability=True)), ("linear", LogisticRegression())]
    model = tercet.VotingClassifier(members, voting="soft").fit(X, np.arange(40) % 2)
    expected = model.predict_proba(X[:2])[:, 1]
    tracemalloc.start()
    found, (_, peak) = explain(model, X[:2]), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_allclose(found.output, expected, atol=1e-6)
    assert peak < 60e6


def test_rows_come_back_in_the_users_values():
    X, y = mixed_table(2)
    model = tercet.C45Classifier().fit(X, y)
    cells = [["k", pd.Timestamp("2024-03-05"), 1.5, True], [None, None, None, False]]
    rows = pd.DataFrame(cells, columns=X.columns)
    found = explain(model, rows)
    assert (found.columns, found.outputs) == (tuple(X.columns), ("mid",))
    assert found.row(0) == ["k", datetime.datetime(2024, 3, 5), 1.5, True]
    assert found.shown(-1) == ["missing", "missing", "missing", "False"]
    assert_allclose(found.values[1, :3], 0, atol=1e-15)  # in C4.5, a gap is as good as absent
    assert "day = 2024-03-05" in str(explain(model, rows[:1])) and "2 rows" in str(found)


def test_mistakes_are_named():
    X, y = numbers(4)
    with pytest.raises(NotFittedError):
        explain(Ridge(), X)
    with pytest.raises(ValueError, match="model must be an estimator"):
        explain(X, Ridge())
    with pytest.raises(ValueError, match="n_permutations must be"):
        explain(Ridge().fit(X, y), X, n_permutations=0)
    with pytest.raises(ValueError, match="has 3 features"):
        explain(Ridge().fit(X, y), X, background=X[:, :3])


def test_stand_ins_have_a_gap_in_a_column_that_was_left_out():
    X, y = mixed_table(2)
    data = without_columns(ingest(X, y, classify=True), [0])
    machine = tercet.SVC(probability=True, standardize=True)
    members = [("tree", tercet.DecisionTreeClassifier()), ("svm", machine)]
    model = tercet.VotingClassifier(members, voting="soft").fit_dataset(data)
    assert_allclose(explain(model, X[:2]).values[:, 0], 0, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, pl.DataFrame, sparse.csr_array])
def test_linear_parts_in_any_memory_order(convert, n_classes):
    X = np.random.default_rng(0).normal(size=(9000, 30))
    model = tercet.LogisticRegression().fit(convert(X[:90]), np.arange(90) % n_classes)
    expected = (X - X[:90].mean(axis=0))[..., None] * model.coef_.T
    assert_allclose(np.atleast_3d(explain(model, convert(X)).values), expected, atol=1e-12)
