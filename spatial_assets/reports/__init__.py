"""Text for people: advice, web pages, notifications and the alert files.

Start with `concerns.py`, which lists what needs a person, and `advice.py`, which says what to do
about a rejection. The publisher's page is in `evidence/`, the project's report in `overview/`, mail
and chat messages in `notifying/`, and the alert files in `alerting/`.
"""
