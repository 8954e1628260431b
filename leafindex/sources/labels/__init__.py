"""Where an image's label and other fields come from."""
