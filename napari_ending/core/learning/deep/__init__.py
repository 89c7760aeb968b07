"""The deep step: InSeg, which trains the whole network. `step.py` ties the parts together."""

DEFAULT_MINUTES = 5.0
MOST_MINUTES = 600.0
UPDATES_PER_MINUTE = 300
"""About what a fast laptop does. No clock has a say, so the same labels give the same model."""
