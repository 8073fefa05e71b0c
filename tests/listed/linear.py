from tercet import LinearSVC, LogisticRegression, Ridge
from tests.listed import Listed

LISTED = [
    Listed(LogisticRegression()),
    Listed(LogisticRegression(multi_class="ovr", standardize=True), "ovr"),
    Listed(LinearSVC()),
    Listed(Ridge()),
]
