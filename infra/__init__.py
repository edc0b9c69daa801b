"""Real servers and tools for development and tests, with no Docker."""
