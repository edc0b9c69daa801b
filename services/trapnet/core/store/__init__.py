"""Migrations and all SQL."""
