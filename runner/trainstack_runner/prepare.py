"""Puts in the output folder what the ranks will read: the stage's files, its code and its sweep points."""

from __future__ import annotations

import os
import shutil
import tarfile
from typing import Any

from . import needs
from .record import Json, Record, files_folder, points_path, temporary_name, work_folder, write_json, write_text
from .settings import fill


def prepare_folder(settings: Json, record: Record) -> None:
    roles = settings["roles"]
    archives = sorted({role["code"] for role in roles if role.get("code")})
    for archive in archives:
        unpack(archive, work_folder(record.output, archive))
    if settings.get("gather"):
        write_json(points_path(record.output), needs.points(settings))
    header = record.header() or {}
    digests = settings.get("digests", {})
    ran = {
        "images": {role["image"]: digests.get(role["image"]) for role in roles if role.get("image")},
        "needs": [need["identity"] for need in settings.get("needs", []) + settings.get("upstream", [])],
        "code": [os.path.basename(archive).split(".")[0] for archive in archives],
    }
    if any(header.get(key) != value for key, value in ran.items()):
        record.save_header(dict(header, **ran))


def write_files(settings: Json, values: dict[str, Any]) -> None:
    """For each generation, since a file may hold a role's address."""
    for name, text in settings.get("files", {}).items():
        write_text(f"{files_folder(settings['output'])}/{name}", fill(text, values))


def unpack(archive: str, folder: str) -> None:
    if os.path.isdir(folder):
        return
    draft = temporary_name(folder)
    os.makedirs(draft)
    try:
        with tarfile.open(archive) as files:
            for member in files:
                path = os.path.normpath(os.path.join(draft, member.name))
                content = files.extractfile(member) if member.isfile() else None
                if content is None or not path.startswith(os.path.normpath(draft) + os.sep):
                    raise OSError(f"{archive} holds {member.name}, which is not a plain file within it")
                os.makedirs(os.path.dirname(path), exist_ok=True)
                mode = 0o777 if member.mode & 0o100 else 0o666
                with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                    shutil.copyfileobj(content, file)
        os.rename(draft, folder)
    except OSError:
        if not os.path.isdir(folder):  # else another shard was first
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
