"""What every entry point shares: the pipeline, specialisation to shapes, the cache and loading. Internal."""
