"""HTML pages, from the numbers and figures of `analysis`."""
