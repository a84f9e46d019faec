"""Where older programs look for `display`."""
