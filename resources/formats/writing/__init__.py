"""What the writers share: values as text, and notes on what a format could not hold.

Start with `notes.py`. A function here that takes a `note` calls it for each kind of change that it
makes to the data.
"""
