"""Three ways to grow one tree on the penguins, and a picture of C4.5's."""

from pathlib import Path

from sklearn.model_selection import train_test_split

import tercet

penguins = tercet.read_table(Path(__file__).with_name("penguins.csv"), missing=["NA"])
X, y = penguins.drop("species"), penguins["species"]  # text columns and gaps stay as they are
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

c45 = tercet.C45Classifier()
for model in tercet.DecisionTreeClassifier(max_depth=3), tercet.ID3Classifier(), c45:
    accuracy = model.fit(X_train, y_train).score(X_test, y_test)
    print(f"{type(model).__name__}: accuracy {accuracy:.3f}, {model.get_n_leaves()} leaves")

print(c45.to_rules())
tercet.plot.tree(c45).figure.savefig("trees.png")
