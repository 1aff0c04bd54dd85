"""One integration step of a system, as machine code."""
