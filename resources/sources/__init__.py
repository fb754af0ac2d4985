"""Where deliveries come from: notice a new one cheaply, and take a snapshot of it.

Start with `base.py`, the interface of a source, and `registry.py`, which picks the kind of source
for an address. The kinds are in `files.py`, `http.py`, `ftp.py`, `postgis.py` and `services/`.
`web/` makes their HTTP requests.
"""
