"""What the families' converters share."""
