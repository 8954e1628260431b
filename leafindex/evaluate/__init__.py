"""Measure an index: the ImageCLEF protocol for identification, and retrieval as SDePR's paper does."""
