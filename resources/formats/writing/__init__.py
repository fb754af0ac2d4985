"""What the writers share: values as text, and notes on what a format could not hold."""
