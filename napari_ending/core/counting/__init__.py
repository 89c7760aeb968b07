"""Numbers to publish: counts by case, and blind checks that correct them."""
