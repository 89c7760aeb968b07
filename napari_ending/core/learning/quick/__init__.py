"""The quick step: ENDING, which fits heads on a frozen network. `step.py` ties it together."""
