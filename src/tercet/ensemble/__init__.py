"""Bagging, forests, AdaBoost, voting and stacking."""
