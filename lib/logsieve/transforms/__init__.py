"""Fitted feature transforms."""
