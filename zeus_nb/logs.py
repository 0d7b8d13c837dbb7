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
        _logger.log(level, "%s %s", event, text, extra={"event": event, **known}, stacklevel=2)


@cache
def export(telemetry: Telemetry) -> None:
    """Send the logs to a collector from now on."""
    try:
        from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
        from opentelemetry.sdk._logs import LoggerProvider, LoggingHandler
        from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
        from opentelemetry.sdk.resources import Resource
    except ImportError:
        raise ConfigError(
            'otel_enabled is set, but OpenTelemetry is not installed. Run: pip install "zeus-nb[otel]"'
        ) from None
    endpoint = telemetry.endpoint and telemetry.endpoint.rstrip("/").removesuffix("/v1/logs") + "/v1/logs"
    provider = LoggerProvider(resource=Resource.create({"service.name": telemetry.service_name}))
    provider.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(endpoint=endpoint)))
    _logger.addHandler(LoggingHandler(logger_provider=provider))
    _logger.setLevel(min(_logger.getEffectiveLevel(), logging.INFO))
