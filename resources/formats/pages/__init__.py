"""The pages of a web service's reply, read as one delivery."""
