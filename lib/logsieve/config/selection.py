"""The options of `select`."""

from logsieve.config.screen import ScreenSettings


class SelectSettings(ScreenSettings):
    pass
