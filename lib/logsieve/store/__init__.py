"""Writes and reads what runs leave behind. Start with `publisher`: all output goes through it."""
