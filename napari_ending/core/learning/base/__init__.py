"""Base training, which is ENDING's step 1. `train.py` ties it together."""
