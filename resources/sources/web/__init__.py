"""Ask a publisher's web server for something, politely and without giving secrets away.

Start with `client.py`, which makes requests and retries them. `redirects.py` guards where they
lead, `addresses.py` edits URLs and hides secrets, and `failures.py` and `server_errors.py` say what
went wrong.
"""
