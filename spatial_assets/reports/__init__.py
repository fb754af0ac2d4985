"""Text for people: advice, a report's facts, the publisher's page, and the alert files."""
