"""The files and tables that a published version is handed over in."""
