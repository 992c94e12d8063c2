"""What the command line, the web page and the report share."""
