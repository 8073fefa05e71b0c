"""ID3 and C4.5: the grower of trees with one branch per category."""
