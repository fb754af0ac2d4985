"""SQL on Arrow tables, by SedonaDB in a worker process.

Start with `query.py`, which runs a layer's query, or with `conditions.py`, which evaluates `where`
and rules through `engine.py`. `tokens.py`, `statement.py`, `dialect.py` and `units.py` check and
rewrite the SQL before the engine sees it.
"""
