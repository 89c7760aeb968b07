"""The deep step: InSeg, which trains the whole network. `step.py` ties the parts together."""

DEFAULT_MINUTES = 5.0
