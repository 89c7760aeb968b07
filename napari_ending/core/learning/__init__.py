"""The three ways to train a model, and the choice of nuclei to ask a person about."""
