"""Run a user's Python function in a process of its own, for a layer, a source or a rule.

Start with `calls.py`. `user_code.py` finds and loads the user's files, and the two `_worker`
modules are what runs in that process for a layer and for a source.
"""
