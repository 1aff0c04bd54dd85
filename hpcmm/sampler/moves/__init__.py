"""One file for each move, and for each correction of a move."""
