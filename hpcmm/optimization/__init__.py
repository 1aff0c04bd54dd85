"""Best fits and profiles of any posterior."""
