"""Ask a publisher's web server for something, politely and without giving secrets away."""
