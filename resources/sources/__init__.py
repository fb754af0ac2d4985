"""Where deliveries come from: notice a new one cheaply, and take a snapshot of it."""
