"""Every model's word values for the sample."""
