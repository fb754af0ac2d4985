"""CSV files and workbooks. `reader.py` makes features of their rows, and `writer.py` writes CSV."""
