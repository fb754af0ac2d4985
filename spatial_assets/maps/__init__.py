"""Small SVG maps of where a delivery lands, and where it belongs.

Start with `scenes.py`, which decides what the maps show. `drawing.py` turns that into SVG. Lengths
on a map are in "units", which are the SVG's own: a map is 360 by 270 of them.
"""
