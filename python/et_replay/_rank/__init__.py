"""What a replay's rank needs Python for."""
