from tercet import (
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.listed import Listed

LISTED = [
    Listed(DecisionTreeClassifier(), splits=True),
    Listed(DecisionTreeRegressor(), splits=True),
    Listed(DecisionTreeRegressor(criterion="absolute_error"), "absolute", splits=True),
    Listed(RandomForestClassifier(10), splits=True, samples=True),
    Listed(RandomForestRegressor(10), splits=True, samples=True),
    Listed(ExtraTreesClassifier(10), splits=True),
    Listed(ExtraTreesRegressor(10), splits=True),
    Listed(BaggingClassifier(n_estimators=5), splits=True, samples=True),
    Listed(BaggingRegressor(n_estimators=5), splits=True, samples=True),
]
