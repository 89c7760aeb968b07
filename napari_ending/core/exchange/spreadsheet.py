"""Keeping users' text from being run as a formula when a table is opened."""

import re

_FORMULA = r"'*\s*[=+\-@]"


def to_cell(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) else text


def from_cell(cell: str) -> str:
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell
