"""Wingbeat signal processing, models, training and simulation."""
