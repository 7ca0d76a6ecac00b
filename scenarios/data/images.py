"""Reads images: files in a folder for each class, IDX files, and arrays."""

import io
import math
import re
import struct
import warnings
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from wareyard.errors import InputError
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.limits import MAX_CELLS, MAX_COLUMNS, MAX_IMAGE_PIXELS
from wareyard.scenarios.data.notes import count, quote, some
from wareyard.scenarios.data.pixels import resampling_filter
from wareyard.scenarios.data.typed import Arrays
from wareyard.scenarios.data.unpack import Entry, readable

# Named, because Pillow would hand some other formats to outside programs.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm")
IDX_IMAGES = re.compile(r"images([-.])idx3-ubyte")
USUAL_SIDE = 28
TRAIN_FOLDERS, TEST_FOLDERS = ("train", "training"), ("test", "testing")


def read_idx(images: Entry, neighbours: list[Entry]) -> Arrays:
    """An IDX file of images with the file of labels beside it, as MNIST and its successors name them."""
    wanted = images.bare.with_name(IDX_IMAGES.sub(r"labels\1idx1-ubyte", images.bare.name))
    labels = next((entry for entry in neighbours if entry.bare == wanted), None)
    if labels is None:
        raise InputError(f"{quote(images.name)} needs its labels beside it, in {quote(wanted.name)}.")
    pixels = _idx(images, 3)
    is_test = re.search("t10k|test", images.name) is not None
    return {"images": pixels, "label": _idx(labels, 1), "is_test": np.full(len(pixels), is_test)}


def _idx(entry: Entry, dimensions: int) -> NDArray[np.uint8]:
    data, start = entry.read(), 4 + 4 * dimensions
    if len(data) < start or data[:4] != bytes([0, 0, 8, dimensions]):
        raise InputError(
            f"{quote(entry.name)} is not an IDX file of bytes in {count(dimensions, 'dimension')}."
        )
    shape = struct.unpack(f">{dimensions}I", data[4:start])
    if math.prod(shape) != len(data) - start:
        raise InputError(
            f"{quote(entry.name)} declares the shape {shape}, but holds {len(data) - start:,} values."
        )
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def read_image_files(files: list[Entry], size: int | None, notes: list[str]) -> tuple[Arrays, list[Entry]]:
    """The images with the columns that their folders give, and the files that they came from."""
    seen: set[tuple[PurePosixPath, bytes]] = set()
    kept: list[Entry] = []
    images: list[NDArray[np.uint8]] = []
    for entry in files:
        image = _decode(entry, size)
        if images and image.shape != images[0].shape:
            raise _needs_size(f"{quote(entry.name)} and {quote(kept[0].name)} differ in size")
        if len(files) * image.size > 3 * MAX_CELLS:
            raise InputError(f"{len(files):,} images of this size are too many. Lower data.images.size.")
        if (key := (entry.path, image.tobytes())) not in seen:
            seen.add(key)
            kept.append(entry)
            images.append(image)
    if len(kept) < len(files):
        notes.append(
            f"Dropped {count(len(files) - len(kept), 'image')} that had the path and pixels of another."
        )
    pixels = np.stack(images)
    grey = (pixels == pixels[..., :1]).all()
    columns = _folder_columns([entry.path.parent.parts for entry in kept], notes)
    return {"images": pixels[..., 0] if grey else pixels, **columns}, kept


def _needs_size(reason: str) -> AmbiguousError:
    message = f"{reason}. Set data.images.size to the pixels a side to resize to, such as {USUAL_SIDE}."
    return AmbiguousError(message, "images.size", USUAL_SIDE)


def _decode(entry: Entry, size: int | None) -> NDArray[np.uint8]:
    with readable(str(entry.path), "an image"), warnings.catch_warnings(action="ignore"):
        image: Image.Image = Image.open(io.BytesIO(entry.read()), formats=FORMATS)
        pixels = image.width * image.height
        if size and pixels > MAX_IMAGE_PIXELS:
            raise InputError(f"{quote(entry.name)} has {pixels:,} pixels; the limit is {MAX_IMAGE_PIXELS:,}.")
        if not size and pixels > MAX_COLUMNS:
            raise _needs_size(f"{quote(entry.name)} has {pixels:,} pixels, and the limit is {MAX_COLUMNS:,}")
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I"):  # 16 bits, which a conversion would clip
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("L" if image.mode in ("1", "L") else "RGB")
        if size:
            image = image.resize((size, size), resampling_filter(min(image.size), size))
        return np.asarray(image.convert("RGB"))


def _folder_columns(folders: list[tuple[str, ...]], notes: list[str]) -> Arrays:
    common = 0
    while all(len(path) > common + 1 and path[common] == folders[0][common] for path in folders):
        common += 1
    folders = [path[common:] for path in folders]
    columns: dict[str, Any] = {}
    if all(len(path) > 1 and path[0].lower() in TRAIN_FOLDERS + TEST_FOLDERS for path in folders):
        columns["is_test"] = [path[0].lower() in TEST_FOLDERS for path in folders]
        folders = [path[1:] for path in folders]
    if not any(folders):
        raise InputError("Images need a folder for each class, and these all lie in one folder.")
    columns["label"] = ["/".join(path) for path in folders]
    if any(len(path) > 1 for path in folders):
        columns["group"] = ["/".join(path[:-1]) for path in folders]
        columns["folder"] = ["".join(path[-1:]) for path in folders]
        notes.append(
            f"The images' folders give the columns label ({some(columns['label'][:1])}), "
            f"group ({some(columns['group'][:1])}) and folder ({some(columns['folder'][:1])})."
        )
    return {name: np.array(values) for name, values in columns.items()}


def as_pixels(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Images as (rows, height, width), with channels last if there are several."""
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] not in (1, 3, 4):
        array = np.moveaxis(array, 1, 3)
    if array.ndim > 4 or array.dtype.kind not in "buif" or not array.size:
        raise InputError(f"{quote(name)} holds {array.dtype} values in the shape {array.shape}, not images.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"The images in {quote(name)} hold NaN or infinite values.")
    return array[..., 0] if array.shape[3:] == (1,) else array


def full_intensity(pixels: NDArray[Any]) -> float:
    """The top of the usual range that the values fit: 1, 255, or else their own largest."""
    largest = max(float(pixels.max()), -float(pixels.min()))
    return next(top for top in (1.0, 255.0, largest) if largest <= top)
