"""What the commands share: their group and options, printing, progress, signals and saving.

Start with `group.py`.
"""
