from tercet import LogisticRegression
from tests.listed import Listed

LISTED = [
    Listed(LogisticRegression()),
]
