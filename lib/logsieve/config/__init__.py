"""Every option, declared once: Python keywords, YAML keys and flags all come from these models."""
