"""The classifier service: features in, detections out."""
