"""The command line, and the standalone process."""
