"""Structured logs on standard error: a JSON object per line, or plain lines on a terminal."""

import logging
import sys
import time

import structlog

log: structlog.stdlib.BoundLogger = structlog.stdlib.get_logger("trapnet")

_REPEAT_S = 10


class _Repeats(logging.Filter):
    """During an outage the Kafka clients log each failed attempt, a hundred times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        now, place = time.monotonic(), (record.pathname, record.lineno)
        if not record.name.startswith(("kafka", "aiokafka")):
            return True
        if now < self._quiet_until.get(place, 0):
            return False
        self._quiet_until[place] = now + _REPEAT_S
        return True


def start_logs(service: str, level: str) -> None:
    """Send our logs and the libraries' through one handler. The libraries speak from `warning` up."""
    shared: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso"),
        lambda _logger, _method, event: {**event, "service": service},
        structlog.processors.format_exc_info,
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        [structlog.stdlib.filter_by_level, *shared, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    renderer = plain if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(_Repeats())
    handler.setFormatter(formatter(processor=renderer, foreign_pre_chain=shared))
    logging.basicConfig(
        handlers=[handler], level=max("WARNING", level.upper(), key=logging.getLevelName), force=True
    )
    # Below `warning`, the libraries print their settings and requests, passwords and keys included.
    logging.getLogger("trapnet").setLevel(level.upper())
