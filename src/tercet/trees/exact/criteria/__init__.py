"""Each criterion's impurity, and its gain for every cut of a sample."""
