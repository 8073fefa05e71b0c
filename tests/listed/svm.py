from tercet import SVC, SVR
from tests.listed import Listed

# Weights and repeated rows only give the same model at the optimum itself.
LISTED = [
    Listed(SVC(tol=1e-10)),
    Listed(SVC(probability=True, standardize=True), "probability", samples=True),
    Listed(SVR(C=10, tol=1e-10)),
]
