"""What a check is, what it is shown, and how its answer is reported."""
