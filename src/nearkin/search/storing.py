"""Arrays and plain values as one file that can be mapped. docs/files.md describes the format."""

import hashlib
import json
import math
import mmap
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.drafts import replacing
from nearkin.errors import FileError, InputError, check_version

VERSION = 2
_MAGIC = b"nearkin index\n\0\0"
_PREAMBLE, _ALIGNMENT, _DIGEST = len(_MAGIC) + 16, 64, 32
_KINDS = "biuf"  # Any other could hold addresses.


def save(path: str | os.PathLike[str], plain: Any, arrays: dict[str, NDArray[Any]]) -> None:
    """Replace the file at once, or leave it as it was."""
    shapes = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    header, digest = json.dumps({"plain": plain, "arrays": shapes}).encode(), hashlib.sha256()
    start = _MAGIC + VERSION.to_bytes(8, "little") + len(header).to_bytes(8, "little") + header
    with replacing(path) as draft, draft.open("wb") as file:
        for piece in [np.frombuffer(start, np.uint8), *arrays.values()]:
            own = np.ravel(piece).view(np.uint8).data
            for each in own, bytes(-len(own) % _ALIGNMENT):
                file.write(each)
                digest.update(each)
        file.write(digest.digest())


def load(path: str | os.PathLike[str], is_mapped: bool) -> tuple[Any, dict[str, NDArray[Any]]]:
    """Nothing in the file is used until it has matched its checksum."""
    try:
        with Path(path).expanduser().open("rb") as file:
            if not (preamble := file.read(_PREAMBLE)).startswith(_MAGIC):
                raise InputError("It is not a nearkin index.")
            check_version(int.from_bytes(preamble[-16:-8], "little"), VERSION)
            file.seek(0)
            if is_mapped:
                whole = np.frombuffer(
                    mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8
                )
            else:
                whole = np.fromfile(file, np.uint8)
        if hashlib.sha256(whole[:-_DIGEST].data).digest() != whole[-_DIGEST:].tobytes():
            raise InputError("It is damaged: its contents do not match their checksum.")
        stop = _PREAMBLE + int.from_bytes(preamble[-8:], "little")
        header, arrays = json.loads(whole[_PREAMBLE:stop].tobytes()), {}
        for name, (kind, shape) in header["arrays"].items():
            if (dtype := np.dtype(kind)).kind not in _KINDS:
                raise InputError(f"It is damaged: it has an array of {dtype}.")
            start = stop + -stop % _ALIGNMENT
            stop = start + math.prod(shape) * dtype.itemsize
            arrays[name] = whole[start:stop].view(dtype).reshape(shape)
        return header["plain"], arrays
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise FileError.loading(path, error) from error
