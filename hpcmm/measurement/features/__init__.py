"""From trajectories to the readings that a kind of data scores."""
