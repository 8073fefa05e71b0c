from tercet import AdaBoostClassifier, AdaBoostRegressor, DecisionTreeClassifier
from tests.listed import Listed

DRAWS = "rows are drawn at random, so a weight is not the same as repeated rows"

LISTED = [
    Listed(AdaBoostClassifier(n_estimators=20), splits=True),
    Listed(
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=5, algorithm="real"),
        "real",
        splits=True,
    ),
    Listed(
        AdaBoostRegressor(n_estimators=5),
        splits=True,
        samples=True,
        expected_failures={
            "check_sample_weight_equivalence_on_dense_data": DRAWS,
            "check_sample_weight_equivalence_on_sparse_data": DRAWS,
        },
    ),
]
