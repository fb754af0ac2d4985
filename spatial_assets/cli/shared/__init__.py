"""What the commands share: their group and options, printing, progress and signals."""
