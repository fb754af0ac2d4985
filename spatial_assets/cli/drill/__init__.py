"""`drill`: rehearse a page, with a wrong delivery to a made-up layer."""
