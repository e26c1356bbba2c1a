"""Write names and texts as SQL."""


def quoted(*names: str) -> str:
    """A name, with its schema where one is given, as SQL."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
