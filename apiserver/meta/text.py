"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """One line, without what a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in text)
