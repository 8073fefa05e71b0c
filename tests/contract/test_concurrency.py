import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from tests.contract.samples import numeric_sample, outputs
from tests.listed import for_each


def answers(listed, rows=400, **options):
    X, y = numeric_sample(listed, rows)
    return outputs(listed.make(**options).fit(X, y), X)


@for_each()
def test_threads_do_not_change_the_result(listed):
    assert_array_equal(answers(listed, 3000, n_jobs=1), answers(listed, 3000, n_jobs=2))


@for_each()
def test_fits_from_two_threads_at_once(listed):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(answers, [listed, listed])
    assert_array_equal(first, second)


@for_each()
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_in_a_forked_child(listed):
    expected = answers(listed)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(answers, (listed,)).get(timeout=120), expected)


@for_each()
def test_a_fit_inside_a_parallel_search(listed):
    X, y = numeric_sample(listed)
    search = GridSearchCV(listed.make(), {}, cv=2, n_jobs=2, refit=False, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.5
