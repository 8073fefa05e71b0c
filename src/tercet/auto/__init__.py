"""The automatic model: portfolio, time budget, blend and leaderboard."""
