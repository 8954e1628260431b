"""Structures derived from the store that find and score images: shards and the hash table."""
