"""Arrays derived from segments, kept on disk and memory-mapped."""
