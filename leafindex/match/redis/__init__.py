"""The hash table, kept in Redis."""
