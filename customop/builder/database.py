"""compile_commands.json, from which clangd and other editors learn how a source is compiled."""

import json
import os
import threading
from pathlib import Path

from customop.builder.commands import Commands

FILENAME = "compile_commands.json"


def update_database(folder: str, commands: Commands) -> Path:
    """Add a library's sources to the folder's database, keeping other files that still exist."""
    path = Path(folder, FILENAME)
    new = [
        {
            "directory": os.path.dirname(source.path),
            "file": source.path,
            "arguments": commands.for_editor(source),
        }
        for source in commands.spec.sources
        if source.text is None
    ]
    files = {entry["file"] for entry in new}
    try:
        old = json.loads(path.read_bytes()) if path.exists() else []
        located = [(os.path.join(entry["directory"], entry["file"]), entry) for entry in old]
    except (ValueError, TypeError, KeyError):
        raise ValueError(f"{path} is not a compilation database; delete it") from None
    kept = [entry for file, entry in located if file not in files and os.path.exists(file)]
    if any(entry not in old for entry in new):
        draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        draft.write_text("[\n" + ",\n".join(map(json.dumps, kept + new)) + "\n]\n")
        draft.replace(path)
    return path
