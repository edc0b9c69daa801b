"""What wingbeat and wing models share: model files, splits, scores and reports."""
