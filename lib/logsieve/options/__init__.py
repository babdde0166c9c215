"""How options are declared and loaded, and the options that several jobs share.

An option is declared once. Its Python keyword, its YAML key and its flag all come from that.
"""
