"""What any layer may use: numba's set-up, memory, and work in the background."""
