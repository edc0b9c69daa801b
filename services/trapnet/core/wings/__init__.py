"""Wing photo preparation, models and training."""
