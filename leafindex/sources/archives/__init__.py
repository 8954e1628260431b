"""Zips, tars and compressed streams, read within the limits."""
