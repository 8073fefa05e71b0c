"""Logistic regression, ridge and the linear SVM, with their solvers."""
