"""One reader for each way in which collections are kept."""
