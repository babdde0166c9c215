"""`transform snapshot`: what a server needs of a log and its side tables, to serve a fit."""
