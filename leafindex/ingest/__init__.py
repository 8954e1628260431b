"""From sources to descriptors to commits."""
