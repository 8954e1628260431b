"""A whole leafindex cluster on this machine, on loopback: `python -m cluster`."""
