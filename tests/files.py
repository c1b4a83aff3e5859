"""Model files taken apart, damaged and put together again."""

import copy
import json
import re
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile

import numpy as np

from csmat import load
from csmat._archive import estimators, upgrades
from csmat._data.state import Inconsistent

MODELS = Path(__file__).parent / "models"
FIXTURES = sorted(MODELS.glob("format-*/*.csmat"))
DROPPED = object()


def name_of(fixture):
    return f"{fixture.parent.name}-{fixture.stem}"


def expectation(fixture):
    return json.loads(fixture.with_suffix(".json").read_text())


def unpack(path):
    with np.load(path) as archive:
        members = dict(archive)
    return json.loads(members.pop("csmat.json")), members


def pack(path, header, arrays, compression=ZIP_STORED):
    """Write an archive with right checksums, whatever it holds. Bytes go in as they are."""
    with ZipFile(path, "w", compression) as archive:
        archive.writestr("csmat.json", header if isinstance(header, str) else json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                member.write(array) if isinstance(array, bytes) else np.save(member, array)
    return path


def opened(path):
    """The model, or None if it is refused with one of the stated reasons."""
    try:
        return load(path)
    except ValueError as error:
        if not re.search("is truncated|is not a csmat|is an inconsistent|by a newer", str(error)):
            raise
        return None


def restored(header, arrays):
    """What `opened` gives for a sound container with these contents, without writing one."""
    try:
        return estimators.restore(*upgrades.to_current(header, arrays))
    except Inconsistent:
        return None


def places(node, trail=()):
    """The way to every field of a header, and into the first few items of each list."""
    keys = node if isinstance(node, dict) else range(len(node[:3])) if type(node) is list else []
    for key in keys:
        yield (*trail, key), node[key]
        if key != "candidates":
            yield from places(node[key], (*trail, key))


def changed(header, trail, value):
    """A copy with one field replaced or dropped. It shares what is off the trail."""
    header, (key, *rest) = copy.copy(header), trail
    if rest:
        header[key] = changed(header[key], rest, value)
    elif value is DROPPED:
        del header[key]
    else:
        header[key] = value
    return header
