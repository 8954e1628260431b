"""Tables of any file type, as rows of text."""
