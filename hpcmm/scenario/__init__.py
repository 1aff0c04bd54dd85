"""Files to one validated description of a study, for calibration and selection alike."""
