"""A PEtab problem as a scenario."""
