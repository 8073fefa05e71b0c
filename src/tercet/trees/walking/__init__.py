"""Prediction by walking from each root to a leaf."""
