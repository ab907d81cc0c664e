"""IR in, IR out: a file a pass. Internal."""
