"""Local features as in Goëau et al. 2011, section 3.1: points, descriptors and binary codes."""
