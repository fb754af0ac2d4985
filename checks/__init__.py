"""The checks, one to a file. Nothing here opens a file or a database."""

from spatial_assets.namesakes import give_way

give_way(__name__)
