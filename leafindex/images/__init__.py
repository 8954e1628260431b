"""Pixels and leaf outlines.

Points are (x, y) in pixels of the decoded picture: x to the right, y down, origin at the centre of
the top-left pixel.
"""
