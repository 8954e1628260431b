"""The only truth: immutable Parquet segments and a log of commits. See docs/storage.md."""
