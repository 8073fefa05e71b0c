from tercet import C45Classifier, ID3Classifier
from tests.listed import Listed

UNTIL_PURE = {"check_class_weight_classifiers": "a pure leaf's class does not depend on weights"}

LISTED = [
    Listed(ID3Classifier(), splits=True, expected_failures=UNTIL_PURE),
    Listed(C45Classifier(), splits=True),
]
