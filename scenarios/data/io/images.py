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
from PIL import Image, ImageOps, UnidentifiedImageError

from wareyard.errors import InputError
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.features.pixels import resampling_filter
from wareyard.scenarios.data.io.typed import Arrays
from wareyard.scenarios.data.io.unpack import InputFile, readable
from wareyard.scenarios.data.limits import MAX_CELLS, MAX_COLUMNS, MAX_IMAGE_PIXELS
from wareyard.scenarios.data.notes import Note, Private, count, ignored_files, quote, some

# Named, because Pillow would hand some other formats to outside programs.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
IMAGE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".pgm",
    ".ppm",
    ".pbm",
)
ANNOTATIONS = (".txt", ".xml", ".json")
IDX_IMAGES = re.compile(r"images([-.])idx3-ubyte")
USUAL_SIDE = 28
TRAIN_FOLDERS, TEST_FOLDERS = ("train", "training"), ("test", "testing")
VALIDATION_FOLDERS = ("val", "valid", "validation", "dev")
DEEP_RANGES = (1, 2**8, 2**12, 2**16)  # of intensities, in files that have more than 8 bits a pixel


def read_idx(images: InputFile, neighbours: list[InputFile]) -> Arrays:
    """An IDX file of images with the file of labels beside it, as MNIST and its successors name them."""
    wanted = images.bare.with_name(IDX_IMAGES.sub(r"labels\1idx1-ubyte", images.bare.name))
    labels = next((entry for entry in neighbours if entry.bare == wanted), None)
    if labels is None:
        raise InputError(f"{quote(images.name)} needs its labels beside it, in {quote(wanted.name)}.")
    pixels = _idx(images, 3)
    is_test = re.search("t10k|test", images.name) is not None
    return {"images": pixels, "label": _idx(labels, 1), "is_test": np.full(len(pixels), is_test)}


def _idx(entry: InputFile, dimensions: int) -> NDArray[np.uint8]:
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


def pictures_among(files: list[InputFile], notes: list[Note]) -> list[InputFile]:
    """The images, if most files are images. An annotation that is named after its image does not count."""
    pictures = [entry for entry in files if entry.bare.suffix.lower() in IMAGE_SUFFIXES]
    others = [entry for entry in files if entry.bare.suffix.lower() not in IMAGE_SUFFIXES]
    stems = {entry.bare.stem for entry in pictures}
    strangers = [e for e in others if e.bare.stem not in stems or e.bare.suffix.lower() not in ANNOTATIONS]
    if len(pictures) <= len(strangers) or not (len(pictures) > len(others) or _in_folders(pictures)):
        return []
    if others:
        notes.append(ignored_files([entry.name for entry in others], "of other kinds"))
    return pictures


def _in_folders(pictures: list[InputFile]) -> bool:
    return len({entry.path.parent for entry in pictures}) > 1


def read_image_files(
    files: list[InputFile], size: int | None, notes: list[Note]
) -> tuple[Arrays, list[InputFile]]:
    """The images with the columns that their folders give, and the files that they came from."""
    seen: set[tuple[PurePosixPath, bytes]] = set()
    kept: list[InputFile] = []
    images: list[NDArray[Any]] = []
    for entry in files:
        image = _decode(entry, size)
        if images and image.shape[:2] != images[0].shape[:2]:
            raise _needs_size(f"{quote(entry.name)} and {quote(kept[0].name)} differ in size")
        if len(files) * image.nbytes > 3 * MAX_CELLS:
            raise InputError(f"{len(files):,} images of this size are too many. Lower data.images.size.")
        if (key := (entry.path, image.tobytes())) not in seen:
            seen.add(key)
            kept.append(entry)
            images.append(image)
    if len(kept) < len(files):
        notes.append(
            Note(f"Dropped {count(len(files) - len(kept), 'image')} that had the path and pixels of another.")
        )
    pixels = np.stack(_in_bytes(images, notes))
    grey = (pixels == pixels[..., :1]).all()
    folders = [entry.path.parent.parts for entry in kept]
    if not any(folders) and len({entry.origin for entry in kept}) > 1:  # data.path names each class's folder
        folders = [entry.origin for entry in kept]
    columns = _folder_columns(folders, notes)
    return {"images": pixels[..., 0] if grey else pixels, **columns}, kept


def _in_bytes(images: list[NDArray[Any]], notes: list[Note]) -> list[NDArray[np.uint8]]:
    """Deep images seldom fill their type's range, so together they get the narrowest usual one that fits."""
    deep = [image for image in images if image.ndim == 2]
    if not deep:
        return images
    low, high = min(0.0, *(float(i.min()) for i in deep)), max(float(i.max()) for i in deep)
    # With some room, because resizing may round a value up.
    span = next((usual for usual in DEEP_RANGES if high - low <= 1.001 * usual), high - low)
    extremes = Private(f", from the range {low:g} to {low + span:g}")
    notes.append(Note(f"Reduced {count(len(deep), 'image')} to 8 bits", extremes, "."))

    def reduced(image: NDArray[Any]) -> NDArray[np.uint8]:
        levels = np.minimum((image - low) * (256 / span), 255).astype(np.uint8)
        return np.repeat(levels[..., None], 3, axis=2)

    return [reduced(image) if image.ndim == 2 else image for image in images]


def _needs_size(reason: str) -> AmbiguousError:
    message = f"{reason}. Set data.images.size to the pixels a side to resize to, such as {USUAL_SIDE}."
    return AmbiguousError(message, "images.size", USUAL_SIDE)


def _decode(entry: InputFile, size: int | None) -> NDArray[Any]:
    """Three bytes for each pixel, or one float if the file has more than 8 bits of grey."""
    with readable(str(entry.path), "an image"), warnings.catch_warnings(action="ignore"):
        try:
            image: Image.Image = Image.open(io.BytesIO(entry.read()), formats=FORMATS)
        except UnidentifiedImageError:
            raise ValueError(f"it is empty, damaged, or none of {', '.join(FORMATS)}.") from None
        pixels = image.width * image.height
        if size and pixels > MAX_IMAGE_PIXELS:
            raise InputError(f"{quote(entry.name)} has {pixels:,} pixels; the limit is {MAX_IMAGE_PIXELS:,}.")
        if not size and pixels > MAX_COLUMNS:
            raise _needs_size(f"{quote(entry.name)} has {pixels:,} pixels, and the limit is {MAX_COLUMNS:,}")
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):
            image = Image.fromarray(as_pixels(entry.name, np.asarray(image, np.float32)))
        elif image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert({"1": "L", "L": "L", "F": "F"}.get(image.mode, "RGB"))
        if size:
            image = image.resize((size, size), resampling_filter(min(image.size), size))
        return np.asarray(image if image.mode == "F" else image.convert("RGB"))


def _folder_columns(folders: list[tuple[str, ...]], notes: list[Note]) -> Arrays:
    common = 0
    while all(len(path) > common + 1 and path[common] == folders[0][common] for path in folders):
        common += 1
    folders = [path[common:] for path in folders]
    columns: dict[str, Any] = {}
    tops = {path[0].lower() if len(path) > 1 else "" for path in folders}
    if tops.issubset(TRAIN_FOLDERS + TEST_FOLDERS + VALIDATION_FOLDERS):
        tests = VALIDATION_FOLDERS if tops.isdisjoint(TEST_FOLDERS) else TEST_FOLDERS
        if validation := sorted(tops.intersection(VALIDATION_FOLDERS)):
            use = "test" if tests == VALIDATION_FOLDERS else "training"
            notes.append(Note(f"The images in {some(validation)} count as {use} rows."))
        columns["is_test"] = [path[0].lower() in tests for path in folders]
        folders = [path[1:] for path in folders]
    if not any(folders):
        raise InputError("Images need a folder for each class, and these all lie in one folder.")
    columns["label"] = ["/".join(path) for path in folders]
    if any(len(path) > 1 for path in folders):
        columns["group"] = ["/".join(path[:-1]) for path in folders]
        columns["folder"] = ["".join(path[-1:]) for path in folders]
        label, group, folder = (
            Private(f"{n} ({quote(columns[n][0])})", n) for n in ("label", "group", "folder")
        )
        notes.append(Note("The images' folders give the columns ", label, ", ", group, " and ", folder, "."))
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
