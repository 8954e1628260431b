"""The only code that imports Ray: the extractor pool and the shard actors."""
