"""Named parameters and their priors."""
