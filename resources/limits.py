"""Limits on sizes and waits, far above real use. The manual states them."""

from datetime import timedelta

from spatial_assets.resources.errors import DeliveryError

UNPACKED_BYTES = 64 * 2**30
ZIP_ENTRIES = 20_000
VERTICES_PER_FEATURE = 5_000_000

# Geodata packs 5 to 50-fold, and a .dbf of blanks 200-fold. Deflate's own bound is about 1,000.
PACKING_RATIO = 500
RATIO_APPLIES_FROM_BYTES = 2**30

# The most that one read may return: a feature at the vertex limit, with Z and M, just fits.
READ_BYTES = 32 * VERTICES_PER_FEATURE + 2**20
# KML, spreadsheets, Esri JSON and TopoJSON can only be parsed whole, in ten times their size.
PARSED_WHOLE_BYTES = 512 * 2**20

# A service's reply is parsed whole too. A page larger than this is asked for again in halves.
REPLY_BYTES = 256 * 2**20
# This allows five million features from a server that gives a hundred at a time.
PAGES = 50_000

# The default `max_growth`: how many times its inputs' size a join or a query may give.
GROWTH = 100
# A smaller result does no harm, however many times larger than its inputs it is.
GROWTH_COUNTS_FROM_BYTES = 2**30
# What a row counts for besides its geometry. Values that repeat take little room in Parquet.
ROW_BYTES = 64

# The default `timeout`. The slowest query of the benchmarks takes about half a minute.
TIMEOUT = timedelta(hours=1)
# How long to wait for another process to finish with a layer.
LOCK_WAIT_S = 3600
# How long to wait for another process to commit to the ledger, which takes milliseconds.
LEDGER_WAIT_S = 60

# How many altered published files are kept for one layer. Once that many are kept, another altered
# file is not replaced.
KEPT_FILES = 50


def require_within_limit(name: str, size: int) -> None:
    """Refuse a file that has grown past the limit on the size of a delivery."""
    if size > UNPACKED_BYTES:
        raise DeliveryError(f"{name} is past the limit of {UNPACKED_BYTES // 2**30} GiB.")
