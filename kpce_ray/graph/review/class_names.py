"""How a class is shown to a reviewer, and how the reviewer names another."""

import re

from kpce_ray.errors import KpceError
from kpce_ray.tables.dumps.wikidata import short_id
from kpce_ray.tables.scratch import Scratch

_NO_CLASS = "", "none", "no", "-"


def shown_class(class_id: str | None, label: str | None) -> str:
    """A class as "label [id]". The brackets keep a spreadsheet from taking the id for a number."""
    return f"{label or ''} [{class_id}]".strip() if class_id else ""


def shown_id(text: str) -> str | None:
    """The id in a class that is written as "label [id]"."""
    return shown[1] if (shown := re.search(r"\[([^][]+)\]$", text)) else None


def find_class(db: Scratch, text: str, present: str | None) -> str:
    """The id of the class that a reviewer's text names by id or label, or "" if the text says that no class fits."""
    text = text.strip()
    if present and text.endswith(f"[{present}]"):
        return present
    if text.lower() in _NO_CLASS:
        return ""
    name = short_id(shown_id(text) or text)
    for condition in ("id = ?", "label = ?", "lower(?) IN (lower(id), lower(label))"):
        found = [
            class_id for (class_id,) in db.run(f"SELECT id FROM classes WHERE {condition} ORDER BY 1 LIMIT 5", name)
        ]
        if len(found) > 1:
            raise KpceError(f"{name!r:.80} is the label of {', '.join(found)}. Give one's id.")
        if found:
            return found[0]
    raise KpceError(f"No class that `kpce link` was given has the id or label {name!r:.80}. Write none for no class.")
