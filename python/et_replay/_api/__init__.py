"""The functions that the package exports."""
