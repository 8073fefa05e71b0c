"""The parts of the table reader: each format to cells, and cells to typed columns."""
