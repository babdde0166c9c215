"""Where results rest."""
