"""Answer a query: shortlist, score, fuse, vote."""
