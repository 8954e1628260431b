"""Local features: the hash table, its probing, and verification by RANSAC."""
