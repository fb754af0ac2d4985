"""Sources whose address leads to the delivery: a page, a feed, a CKAN dataset, an ArcGIS item.

Start with `linked.py`.
"""
