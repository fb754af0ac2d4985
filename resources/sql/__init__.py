"""SQL on Arrow tables, by SedonaDB in a worker process.

`query.py` runs a layer's query, and `conditions.py` evaluates `where` and rules.
"""
