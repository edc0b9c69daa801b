"""The writer: stores every topic in the database."""
