"""When a cron line fires. APScheduler's own reader takes day 0 for Monday, and needs both day fields to match."""

from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from comppow.core.errors import InputError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORM = 'Give minute, hour, day, month and weekday, as in "30 2 * * sun".'
_MAX_LENGTH = 1000


@dataclass(frozen=True)
class Cron:
    """As in Debian's cron, a fixed time that a clock change skips or repeats still fires once."""

    line: str
    time_zone: str

    def __post_init__(self) -> None:
        find_zone(self.time_zone)
        if len(self.line) > _MAX_LENGTH or len(self._fields.split()) != 5:
            raise InputError(f"{self.line[:100]!r} is not a cron line. {_FORM}")
        try:
            self.after(datetime.now(UTC))
        except (CronSimError, ValueError) as error:
            raise InputError(f"{self.line!r} is not a cron line ({str(error).lower()}). {_FORM}") from error
        except StopIteration:
            raise InputError(f"{self.line!r} never fires. {_FORM}") from None

    def after(self, moment: datetime) -> datetime:
        """The first firing later than `moment`, in the line's time zone."""
        firings = CronSim(self._fields, moment.astimezone(find_zone(self.time_zone)))
        # Within a repeated hour, a later time on the wall can be an earlier instant.
        return next(each for each in firings if each.timestamp() > moment.timestamp())

    def upcoming(self, moment: datetime, count: int) -> list[datetime]:
        return [moment := self.after(moment) for _ in range(count)]

    @property
    def _fields(self) -> str:
        return _NICKNAMES.get(self.line.strip().lower(), self.line)


def find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        close = get_close_matches(name[:100], available_timezones(), n=1)
        advice = f"Did you mean {close[0]}?" if close else "Give one such as UTC or Europe/Berlin."
        raise InputError(f"{name[:100]!r} is not a time zone. {advice}") from None
