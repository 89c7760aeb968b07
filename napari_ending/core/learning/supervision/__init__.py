"""Training crops and their targets, which step 1 and the deep step share."""
