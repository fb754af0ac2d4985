"""Geometry and geography on whole arrays. This package gives no verdicts, and opens no delivery.

`geometry/` reads WKB and measures extents and validity, `proj/` transforms coordinates, and
`places/` knows towns and coasts. Start with `geometry/wkb.py` and `proj/interpretation.py`.
"""
