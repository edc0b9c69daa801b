"""Settings, logs, metrics, keys, and Kafka and Faust plumbing."""
