"""The file itself: an uncompressed ZIP archive of a JSON header and NumPy arrays."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO
from uuid import uuid4
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from .._data.state import Arrays, Inconsistent, Section

FORMAT = "csmat-model"
VERSION = 2
HEADER = "csmat.json"
ZIP_SIGNATURE = b"PK\x03\x04"
NAME_OFFSET = 30  # of the first member's name, in any ZIP archive

# What zipfile, json and NumPy's header parser raise on bytes that they cannot read.
_UNREADABLE = (BadZipFile, EOFError, RuntimeError, SyntaxError, TokenError, TypeError, ValueError)


def write(path: str | os.PathLike[str], fields: dict[str, Any], arrays: Arrays) -> None:
    from .. import __version__

    header = {"format": FORMAT, "version": VERSION, "written_by": __version__, **fields}
    with _replacing(path) as file, ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so that equal models give equal files.
        archive.writestr(ZipInfo(HEADER), json.dumps(header, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(
                    member, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False
                )


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is complete and on the disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"{os.fspath(path)} is a folder or a device. Give the path of a file.")
    draft = target.with_name(f".csmat-{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        if draft.exists():
            draft.unlink()


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays, which together take no more bytes than the file."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        start = file.read(NAME_OFFSET + len(HEADER))
        if not (
            ZIP_SIGNATURE.startswith(start[: len(ZIP_SIGNATURE)])
            and HEADER.encode().startswith(start[NAME_OFFSET:])
        ):
            raise ValueError(f"{name} is not a csmat model file: csmat.save did not write it.")
        size = file.seek(0, os.SEEK_END)
        with _reporting_damage(name):
            archive = ZipFile(file)
            members = archive.infolist()
            if not members or sum(member.compress_size for member in members) > size:
                raise BadZipFile("its list of members does not fit its size")
            header = json.loads(_contents(archive, members[0], size))
        _check_version(header, name)
        with _reporting_damage(name):
            return header, {
                member.filename.removesuffix(".npy"): _array(_contents(archive, member, size))
                for member in members[1:]
            }


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise ValueError(
            f"{name} is truncated or damaged ({error}). Copy it or save it again."
        ) from None


def _check_version(header: Any, name: str) -> None:
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError(f"{name} is not a csmat model file: its header names another format.")
    section = Section(header, {})
    version, release = section.count("version"), section.field("written_by", str)
    if version > VERSION:
        raise ValueError(
            f"{name} was written by a newer csmat ({release}) in format {version}, and this one "
            f"reads up to format {VERSION}. Upgrade csmat."
        )


def _contents(archive: ZipFile, member: ZipInfo, file_size: int) -> bytes:
    """A member's bytes, which zipfile holds to their checksum."""
    if member.compress_type != ZIP_STORED or not 0 <= member.header_offset < file_size:
        raise BadZipFile(f"{member.filename} is compressed or lies outside the file")
    return archive.read(member)


def _array(contents: bytes) -> np.ndarray:
    """A writable array in C order and native byte order.

    `numpy.load` would allocate whatever the array's header claims, before reading any data.
    """
    stream = BytesIO(contents)
    if npy.read_magic(stream) != (1, 0):
        raise Inconsistent("an array is not in version 1.0 of NumPy's format")
    shape, fortran_order, dtype = npy.read_array_header_1_0(stream)
    if dtype.kind not in "biufSU":
        raise Inconsistent(f"an array holds {dtype}, not numbers or text")
    flat = np.frombuffer(contents, dtype, offset=stream.tell())
    if prod(shape) != flat.size:
        raise Inconsistent(f"an array of shape {shape} has {flat.size} entries")
    array = flat.reshape(shape, order="F" if fortran_order else "C")
    array = array.astype(dtype.newbyteorder("="), order="C")
    if dtype.kind == "U" and array.ravel().view(np.uint32).max(initial=0) > sys.maxunicode:
        raise Inconsistent("an array of text is not Unicode")
    return array
