"""The pages of a web service's reply, read as one delivery.

Start with `reading.py`. `manifest.py` describes a download, each page format has a module of its
own, and `columns.py` gives each column one type across all the pages.
"""
