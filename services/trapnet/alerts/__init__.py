"""Checks the alert rules, and delivers alerts."""
