"""Logs under the logger `zeus_nb`: silent until a handler is added, and exportable through OpenTelemetry.

An event is a dotted name with a few attributes. None holds a credential, a question or a row.
"""

import logging
from dataclasses import dataclass
from functools import cache

from zeus_nb.errors import ConfigError

_logger = logging.getLogger("zeus_nb")
_logger.addHandler(logging.NullHandler())


@dataclass(frozen=True, kw_only=True)
class Telemetry:
    endpoint: str | None = None
    """An OTLP/HTTP collector. With None, OpenTelemetry's own environment variables decide."""
    service_name: str = "zeus_nb"


def log(event: str, attributes: dict[str, str | int | float | None], level: int = logging.INFO) -> None:
    if _logger.isEnabledFor(level):
        known = {name: value for name, value in attributes.items() if value is not None}
        text = " ".join(f"{name}={value!r}" for name, value in known.items())
        _logger.log(level, "%s %s", event, text, extra={"event": event, "attributes": known}, stacklevel=2)


@cache
def export(telemetry: Telemetry) -> None:
    """Send the logs to a collector from now on."""
    try:
        from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
        from opentelemetry.logs import SeverityNumber
        from opentelemetry.sdk.logs import LoggerProvider
        from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
        from opentelemetry.sdk.resources import Resource
    except ImportError:
        raise ConfigError('otel_enabled needs OpenTelemetry. Install it with: pip install "zeus-nb[otel]"') from None
    endpoint = telemetry.endpoint and telemetry.endpoint.rstrip("/").removesuffix("/v1/logs") + "/v1/logs"
    provider = LoggerProvider(resource=Resource.create({"service.name": telemetry.service_name}))
    provider.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(endpoint=endpoint)))
    collector = provider.get_logger(_logger.name)

    class Exporting(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            collector.emit(
                body=record.getMessage(),
                event_name=getattr(record, "event", None),
                attributes=getattr(record, "attributes", None),
                severity_number=SeverityNumber.WARN if record.levelno >= logging.WARNING else SeverityNumber.INFO,
            )

    _logger.addHandler(Exporting())
    _logger.setLevel(min(_logger.getEffectiveLevel(), logging.INFO))
