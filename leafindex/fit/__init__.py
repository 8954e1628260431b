"""Learn a collection's metric, fusion weights and calibration from its own labels."""
