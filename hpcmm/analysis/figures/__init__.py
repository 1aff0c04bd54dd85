"""Matplotlib figures. They are made without pyplot, so they need no display and hold no global state."""
