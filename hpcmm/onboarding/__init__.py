"""What comes before a first run: `init`, `check` and `doctor`."""
