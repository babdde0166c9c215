"""The release's number. Modules read it here, since the package's root imports them."""

__version__ = "0.2.0"
