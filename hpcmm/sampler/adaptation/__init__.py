"""Each function here takes tuning and tallies, and gives new tuning."""
