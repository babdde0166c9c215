"""The options of `transform`."""

from logsieve.config.log import LogSettings


class FitSettings(LogSettings):
    pass


class ApplySettings(LogSettings):
    pass
