"""What base training and the deep step share: crops, targets, losses and the optimiser."""
