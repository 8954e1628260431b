"""Turn what users hold into a stream of images with their fields."""
