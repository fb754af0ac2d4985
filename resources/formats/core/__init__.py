"""What all formats share: the stream of features, its column types, and archives.

Start with `features.py`.
"""
