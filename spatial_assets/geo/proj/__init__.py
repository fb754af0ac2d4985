"""Everything that asks PROJ: CRSs, datum shifts and grids. Start with `interpretation.py`."""
