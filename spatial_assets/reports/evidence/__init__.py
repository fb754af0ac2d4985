"""One self-contained HTML page that shows a publisher what is wrong with a delivery.

Start with `deliveries.py`.
"""
