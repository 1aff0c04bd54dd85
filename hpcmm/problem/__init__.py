"""What a user does with a problem at given values: score, simulate and synthesize."""
