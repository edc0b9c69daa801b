"""Every Prometheus metric. None has a label per trap, since a programme may have 100,000 traps."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 30, 300, 3_600)

CALLS = Counter("trapnet_calls", "gRPC and HTTP calls answered.", ["method", "code"])
CALL_SECONDS = Histogram("trapnet_call_seconds", "Time to answer a call.", ["method"], buckets=_SECONDS)

UPLOADED_ITEMS = Counter("trapnet_uploaded_items", "Items that the gateway answered.", ["outcome"])
BUFFERED_BYTES = Gauge("trapnet_gateway_buffered_bytes", "Uploads waiting to become durable.")
WINGS = Counter("trapnet_wing_photos", "Wing photos that were answered.", ["outcome"])

STAGE_ITEMS = Counter("trapnet_stage_items", "Items that a stage processed, repeats included.", ["stage"])
STAGE_SECONDS = Histogram("trapnet_stage_seconds", "Time to process a batch.", ["stage"], buckets=_SECONDS)
STAGE_HALTED = Gauge("trapnet_stage_halted", "1 when a flood of dead letters stopped the stage.", ["stage"])
DEAD_LETTERS = Counter("trapnet_dead_letters", "Items that a stage could not read.", ["stage"])
RETRIES = Counter("trapnet_retries", "Attempts that met an outage and will be repeated.")
LAG_MESSAGES = Gauge("trapnet_lag_messages", "Messages that a stage has yet to finish.", ["stage"])
LAG_SECONDS = Gauge("trapnet_lag_seconds", "The oldest of them is at least this old.", ["stage"])
TOPIC_RETENTION_SECONDS = Gauge("trapnet_topic_retention_seconds", "How long Kafka keeps a message.")
READY = Gauge("trapnet_ready", "1 while /readyz answers 200.")

ALERTS_OPENED = Counter("trapnet_alerts_opened", "Surveillance alerts opened.", ["kind"])
ALERT_DELIVERIES = Counter(
    "trapnet_alert_deliveries", "Attempts to deliver an alert.", ["channel", "outcome"]
)

ANSWERS = Counter("trapnet_answers", "Answers that count, by the rank they reached.", ["rank"])
FUNDAMENTALS = Counter("trapnet_fundamentals", "Flights by the lower edge of their 100 Hz band.", ["band_hz"])
END_TO_END_SECONDS = Histogram(
    "trapnet_end_to_end_seconds", "From the gateway to a stored answer, per batch's oldest.", buckets=_SECONDS
)
