from tercet import C45Classifier, ID3Classifier
from tests.listed import Listed

LISTED = [Listed(ID3Classifier(), splits=True), Listed(C45Classifier(), splits=True)]
