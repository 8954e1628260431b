"""Tell whether two images are one picture, or show one leaf."""
