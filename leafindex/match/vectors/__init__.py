"""Global retrieval: the metric, sketches, and shards of vectors."""
