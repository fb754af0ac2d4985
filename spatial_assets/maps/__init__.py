"""Small SVG maps of where a delivery lands, and where it belongs. Start with `scenes.py`."""
