"""Why a model answers as it does: contributions, importances, dependence, bias and variance."""
