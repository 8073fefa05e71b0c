"""One self-contained HTML page about a fit: its data, its scores, and what the model relies on."""
