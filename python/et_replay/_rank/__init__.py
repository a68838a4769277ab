"""The parts of a replay that need Python."""
