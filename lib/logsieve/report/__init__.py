"""Draws result tables and decisions for people. It decides nothing."""
