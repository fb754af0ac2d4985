"""Web services, which give a layer a page at a time. A download is whole, or is not taken."""
