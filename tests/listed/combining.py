import tercet
from tests.listed import Listed

CLASSIFIERS = [
    ("tree", tercet.DecisionTreeClassifier(max_depth=4, random_state=0)),
    ("linear", tercet.LogisticRegression()),
]
REGRESSORS = [
    ("tree", tercet.DecisionTreeRegressor(max_depth=4, random_state=0)),
    ("ridge", tercet.Ridge()),
]

LISTED = [
    Listed(tercet.VotingClassifier(CLASSIFIERS, voting="soft")),
    Listed(tercet.VotingRegressor(REGRESSORS)),
    Listed(tercet.StackingClassifier(CLASSIFIERS, cv=2), samples=True),
    Listed(tercet.StackingRegressor(REGRESSORS, cv=2), samples=True),
    Listed(tercet.AutoClassifier(max_models=2, cv=2, drop_ids=False), samples=True),
    Listed(tercet.AutoRegressor(max_models=2, cv=2, drop_ids=False), samples=True),
]
