"""Text for people: advice, a report's facts, the publisher's page, and the alert files.

Start with `advice.py`, which says what to do about a rejection. The publisher's page is in
`evidence/`, and the alert files are in `alerting/`.
"""
