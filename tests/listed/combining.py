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

# The limit is never reached, so that results do not depend on the machine's load.
QUICK = {"max_models": 2, "cv": 2, "drop_ids": False, "time_limit": 3600}

LISTED = [
    Listed(tercet.VotingClassifier(CLASSIFIERS, voting="soft")),
    Listed(tercet.VotingRegressor(REGRESSORS)),
    Listed(tercet.StackingClassifier(CLASSIFIERS, cv=2), samples=True),
    Listed(tercet.StackingRegressor(REGRESSORS, cv=2), samples=True),
    Listed(tercet.AutoClassifier(**QUICK), samples=True),
    Listed(tercet.AutoRegressor(**QUICK), samples=True),
]
