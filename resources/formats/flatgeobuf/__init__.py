"""FlatGeobuf. GDAL reads it with no loss to guard against, and `writer.py` writes it."""

from spatial_assets.resources.formats.base import Format, Writer

FORMAT = Format(
    suffixes=(".fgb",),
    signatures={rb"fgb.fgb": ".fgb"},
    writer=Writer(
        "fgb", ".fgb", "application/vnd.flatgeobuf", f"{__name__}.writer:write_flatgeobuf"
    ),
)
