"""Kernel support vector machines on one SMO solver."""
