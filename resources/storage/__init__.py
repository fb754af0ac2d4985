"""Files on a disk or in S3: atomic writes, checksums and kept copies. Start with `store.py`."""
