"""What every estimator shares: the contract, parameter rules, losses, progress."""
