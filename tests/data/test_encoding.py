import datetime
import decimal
import multiprocessing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tercet.data.containers import open_input
from tercet.data.dataset import ingest
from tercet.data.encoding import encode_table, learn_table
from tercet.data.folds import assign_folds, hold_out

ROWS = {
    "text": ["b", None, "a", "b"],
    "flag": [True, None, False, True],
    "count": [1, None, 2**40 + 1, 3],
    "when": [
        datetime.datetime(2024, 2, 29, 18),
        None,
        datetime.datetime(1969, 12, 31),
        datetime.datetime(2027, 1, 2),
    ],
    "price": [decimal.Decimal("1.5"), None, decimal.Decimal("2.0"), decimal.Decimal("0.0")],
    "wait": [
        datetime.timedelta(minutes=1),
        None,
        datetime.timedelta(0),
        datetime.timedelta(days=1),
    ],
}
FEATURES = [
    [1, 1, 1, 1709229600, 2, 29, 3, 18, 1.5, 60],
    [np.nan] * 10,
    [0, 0, 2**40 + 1, -86400, 12, 31, 2, 0, 2, 0],
    [1, 1, 3, 1798848000, 1, 2, 5, 0, 0, 86400],
]


def table_of(X, **options):
    return learn_table(open_input(X), **options)


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pa.table(rows).to_pandas(types_mapper=pd.ArrowDtype),
        lambda rows: list(zip(*rows.values(), strict=True)),
    ],
)
def test_every_container_gives_the_same_features(make):
    table = table_of(make(ROWS))
    kinds = [column.kind for column in table.schema.columns]
    assert kinds == ["category", "boolean", "number", "date", "number", "number"]
    assert_array_equal(table.matrix(), FEATURES)
    assert_array_equal(encode_table(table.schema, pl.DataFrame(ROWS)[1:2]).matrix(), FEATURES[1:2])


def test_one_instant_in_two_time_zones_is_one_value():
    moments = pd.Series(pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"))
    table = table_of(moments.to_frame("at"))
    for other in (
        moments.dt.tz_convert("Asia/Tokyo").to_frame("at"),
        pl.from_pandas(moments.to_frame("at")),
    ):
        assert_array_equal(encode_table(table.schema, other).matrix(), table.matrix())


def test_marked_numbers_become_categories():
    table = table_of(np.array([[30.0, 1], [10, 2], [np.nan, 3]]), categorical_features=[0])
    assert table.schema.columns[0].levels == (10, 30)
    assert_array_equal(encode_table(table.schema, [[10, 1], [20, 1]]).feature(0), [0, np.nan])


def test_case_is_forgiven_only_where_one_level_fits():
    schema = table_of(pd.DataFrame({"c": ["a", "A", "b"]})).schema
    assert_array_equal(
        encode_table(schema, pd.DataFrame({"c": ["A", "a", " B", "a "]})).feature(0),
        [0, 1, 2, np.nan],
    )


def test_text_in_a_numeric_column_names_the_column():
    schema = table_of(pd.DataFrame({"age": [1.0, 2.0]})).schema
    with pytest.raises(ValueError, match=r"'age' held numbers in fit, but now holds 'ten'"):
        encode_table(schema, pd.DataFrame({"age": ["3", "ten"]}))


def test_arrays_are_read_in_place_and_sparse_input_is_left_alone():
    X = np.ones((3, 2), np.float32)
    assert np.shares_memory(table_of(X).feature(1), X)
    repeated = sparse.csr_matrix((np.ones(3, np.float32), [1, 0, 1], [0, 3]), shape=(1, 2))
    assert_array_equal(table_of(repeated).matrix(), [[1, 2]])
    assert repeated.indices.tolist() == [1, 0, 1]
    assert repeated.dtype == np.float32


def test_folds_are_stratified_and_every_class_is_trained_on():
    y = np.repeat([0, 1, 2], [90, 9, 1])
    data = ingest(np.zeros((100, 1)), y, classify=True)
    folds = assign_folds(data, 3, seed=0)
    assert np.bincount(folds[y == 1]).tolist() == [3, 3, 3]
    for seed in range(10):
        training, held = hold_out(data, 0.5, seed)
        assert set(y[training]) == {0, 1, 2}
        assert sorted([*training, *held]) == list(range(100))


def test_gaps_in_lists_and_masks_are_not_read_as_values():
    X = np.zeros((2, 1))
    for y in ["a", np.nan], np.ma.masked_array([1, 2], [False, True]):
        with pytest.raises(ValueError, match="missing value"):
            ingest(X, y, classify=True)
    assert_array_equal(
        table_of(np.ma.masked_array([[1, 2]], [[True, False]])).matrix(), [[np.nan, 2]]
    )


def test_numbered_pandas_columns_are_never_read_in_another_order():
    X = pd.DataFrame(np.eye(3))
    for fitted, given in (X, X[[2, 1, 0]]), (X[[2, 1, 0]], X):
        schema = table_of(fitted).schema
        assert_array_equal(encode_table(schema, fitted).matrix(), fitted)
        with pytest.raises(ValueError, match="same order"):
            encode_table(schema, given)


def test_levels_match_across_number_and_date_types():
    days = pd.date_range("2024-01-01", periods=2)
    X = pd.DataFrame({"dose": np.float32([0.1, 0.2]), "day": pd.Categorical(days)})
    schema = table_of(X, categorical_features=["dose"]).schema
    for day in days, ["2024-01-01", "2024-01-02"]:
        assert_array_equal(
            encode_table(schema, pd.DataFrame({"dose": [0.1, 0.2], "day": day})).matrix(),
            [[0, 0], [1, 1]],
        )
    with pytest.raises(ValueError, match=r"'id'.*as text"):
        table_of(pd.DataFrame({"id": 10**17 + np.arange(3)}), categorical_features=["id"])


def test_a_date_written_without_dashes_is_that_date():
    table = table_of(pd.DataFrame({"day": pd.to_datetime(["2020-01-05"])}))
    assert_array_equal(
        encode_table(table.schema, pd.DataFrame({"day": ["20200105"]})).matrix(), table.matrix()
    )


NUMBER_TYPES = [("float64", "float64"), ("float32", "float32"), ("float64", "int64")]


@pytest.mark.parametrize("rows", [3, 100, 5000])
@pytest.mark.parametrize("types", [*NUMBER_TYPES, ("float32", "int32"), ("float32", "bool")])
@pytest.mark.parametrize("library", [pd, pl])
def test_frames_of_numbers_read_alike_at_every_size(library, types, rows):
    first = (np.arange(rows) / 10 + 20240104).astype(types[0])
    second = (np.arange(rows) + 2**24 + 1).astype(types[1])
    first[1] = np.nan
    table = table_of(library.DataFrame({"a": first, "b": second}))
    assert_array_equal(table.matrix(), np.column_stack([first.astype(float), second]))
    assert not table.is_complete
    kept = table_of(library.DataFrame({"a": first, "b": second}), rows=np.array([0, 2]))
    assert_array_equal(kept.matrix(), table.matrix()[[0, 2]])
    assert kept.is_complete
    first[-1] = np.inf
    with pytest.raises(ValueError, match="'a' of X contains infinity"):
        table_of(library.DataFrame({"b": second, "a": first}))


@pytest.mark.parametrize("rows", [2, 100])
def test_a_null_among_integers_is_a_gap(rows):
    frame = pl.DataFrame({"a": [None, *range(rows)], "b": np.ones(rows + 1)})
    assert_array_equal(table_of(frame).feature(0), [np.nan, *range(rows)])


def test_a_strided_array_is_scanned_in_its_own_cells_only():
    X = np.zeros((100, 6))
    X[:, 1::2] = X[1::2] = np.inf
    assert table_of(X[::2, ::2]).is_complete
    with pytest.raises(ValueError, match="'x1' of X contains infinity"):
        table_of(X[::2, :2])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_polars_frame_of_numbers_is_read_in_a_forked_child():
    frame = pl.DataFrame(np.ones((500, 40)))
    frame.to_numpy()  # starts Polars's threads, which a child does not inherit
    child = multiprocessing.get_context("fork").Process(target=table_of, args=(frame,), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
