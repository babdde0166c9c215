"""The steps of a fit. `apply`, the scans of a fit and a server all compute them here."""
