"""One JSON object for each log line, on standard error, with secrets removed."""

import json
import logging
from datetime import UTC, datetime

from personrec.photos.redact import redact

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(
            {name: redact(value) if isinstance(value, str) else value for name, value in line.items()},
            default=str,
        )


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("personrec_services").setLevel(level.upper())
    # The client logs each retry of a fault that we report ourselves, and at debug level whole messages.
    logging.getLogger("kafka").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
