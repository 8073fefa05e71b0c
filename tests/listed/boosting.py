from tercet import GradientBoostingClassifier, GradientBoostingRegressor
from tests.listed import Listed

LISTED = [
    Listed(GradientBoostingClassifier(n_estimators=40), splits=True),
    Listed(GradientBoostingRegressor(n_estimators=60), splits=True),
    Listed(GradientBoostingClassifier(), "default", splits=True, samples=True),
    Listed(GradientBoostingRegressor(), "default", splits=True, samples=True),
]
