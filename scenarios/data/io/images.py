"""Reads images: files in a folder for each class, IDX files, and arrays."""

import hashlib
import io
import math
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from wareyard.errors import InputError
from wareyard.scenarios.data.ambiguity import AmbiguousError
from wareyard.scenarios.data.encoders.context import current
from wareyard.scenarios.data.encoders.photograph import Photograph
from wareyard.scenarios.data.features.pixels import ENCODER_ADVICE, on_white, resampling_filter
from wareyard.scenarios.data.io.typed import Arrays
from wareyard.scenarios.data.io.unpack import InputFile, readable
from wareyard.scenarios.data.limits import MAX_CELLS, MAX_COLUMNS, MAX_IMAGE_PIXELS
from wareyard.scenarios.data.notes import Note, Private, count, ignored_files, quote, some
from wareyard.scenarios.data.settings import Images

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
UNREAD_PHOTOGRAPHS = (".heic", ".heif", ".avif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw")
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
    unread = [entry.name for entry in others if entry.bare.suffix.lower() in UNREAD_PHOTOGRAPHS]
    if 2 * len(unread) > len(files):
        raise InputError(f"{some(unread, 2)} are none of {', '.join(FORMATS)}. Convert them to JPEG.")
    strangers = [entry for entry in strangers if entry.bare.suffix.lower() not in UNREAD_PHOTOGRAPHS]
    if len(pictures) <= len(strangers) or not (len(pictures) > len(others) or _in_folders(pictures)):
        return []
    if others:
        notes.append(ignored_files([entry.name for entry in others], "of other kinds"))
    return pictures


def _in_folders(pictures: list[InputFile]) -> bool:
    return len({entry.path.parent for entry in pictures}) > 1


def read_image_files(
    files: list[InputFile], settings: Images, notes: list[Note]
) -> tuple[NDArray[Any], Arrays, list[InputFile]]:
    """The images, the columns that their folders give, and the files that they came from."""
    if settings.encoder is None:
        pixels, kept = _decode_all(files, settings.size, notes)
    else:
        pixels, kept = _photographs(files, notes)
    folders = [entry.path.parent.parts for entry in kept]
    if not any(folders) and len({entry.origin for entry in kept}) > 1:  # data.path names each class's folder
        folders = [entry.origin for entry in kept]
    return pixels, _folder_columns(folders, notes), kept


def _photographs(files: list[InputFile], notes: list[Note]) -> tuple[NDArray[Any], list[InputFile]]:
    """A `Photograph` for each file. Only an encoder decodes them, a few at a time."""
    found: dict[tuple[PurePosixPath, bytes], tuple[InputFile, bool]] = {}
    extremes: list[float] = []
    progress = current().progress
    progress.stage("Reading the images", len(files))
    for entry in files:
        entry.allowance.streamed = True
        data = entry.read()
        with warnings.catch_warnings(action="ignore"), _opened(entry, data) as image:
            _check_pixels(entry, image)
            if deep := _is_deep(image):
                levels = np.asarray(_upright(entry, image))
                extremes += [float(levels.min()), float(levels.max())]
        found.setdefault((entry.path, hashlib.sha256(data).digest()), (entry, deep))
        progress.advance()
    _note_twins(len(files) - len(found), notes)
    span = _deep_range(extremes, sum(deep for _, deep in found.values()), notes) if extremes else (0.0, 1.0)
    photographs = [
        Photograph(digest + repr(span).encode() if deep else digest, partial(_in_colour, entry, digest, span))
        for (_, digest), (entry, deep) in found.items()
    ]
    return np.array(photographs, object), [entry for entry, _ in found.values()]


def _in_colour(entry: InputFile, digest: bytes, span: tuple[float, float]) -> Image.Image:
    data = entry.read()
    if hashlib.sha256(data).digest() != digest:  # Its encoding would be cached as another picture's.
        raise InputError(f"{quote(str(entry.path))} changed while the images were being read.")
    with _opened(entry, data) as image:
        image = _upright(entry, image)
        if image.mode == "F":
            return Image.fromarray(_eight_bits(np.asarray(image), *span))
        return image if image.mode == "RGB" else image.convert("RGB")


def _note_twins(twins: int, notes: list[Note]) -> None:
    if twins:
        notes.append(Note(f"Dropped {count(twins, 'image')} that had the path and pixels of another."))


def _decode_all(
    files: list[InputFile], size: int | None, notes: list[Note]
) -> tuple[NDArray[Any], list[InputFile]]:
    seen: set[tuple[PurePosixPath, bytes]] = set()
    kept: list[InputFile] = []
    images: list[NDArray[Any]] = []
    for entry in files:
        image = _decode(entry, size)
        if images and image.shape[:2] != images[0].shape[:2]:
            raise needs_size(f"{quote(entry.name)} and {quote(kept[0].name)} differ in size")
        if len(files) * image.nbytes > 3 * MAX_CELLS:
            raise InputError(f"{len(files):,} images of this size are too many. Lower data.images.size.")
        if (key := (entry.path, image.tobytes())) not in seen:
            seen.add(key)
            kept.append(entry)
            images.append(image)
    _note_twins(len(files) - len(kept), notes)
    pixels = np.stack(_in_bytes(images, notes))
    grey = (pixels == pixels[..., :1]).all()
    return pixels[..., 0] if grey else pixels, kept


def _in_bytes(images: list[NDArray[Any]], notes: list[Note]) -> list[NDArray[np.uint8]]:
    deep = [image for image in images if image.ndim == 2]
    if not deep:
        return images
    span = _deep_range([float(end) for image in deep for end in (image.min(), image.max())], len(deep), notes)
    return [_eight_bits(image, *span) if image.ndim == 2 else image for image in images]


def _deep_range(extremes: list[float], images: int, notes: list[Note]) -> tuple[float, float]:
    """Deep images seldom fill their type's range, so together they get the narrowest usual one that fits."""
    low, high = min(0.0, *extremes), max(extremes)
    # With some room, because resizing may round a value up.
    span = next((usual for usual in DEEP_RANGES if high - low <= 1.001 * usual), high - low)
    ends = Private(f", from the range {low:g} to {low + span:g}")
    notes.append(Note(f"Reduced {count(images, 'image')} to 8 bits", ends, "."))
    return low, span


def _eight_bits(image: NDArray[Any], low: float, span: float) -> NDArray[np.uint8]:
    levels = np.minimum((image - low) * (256 / span), 255).astype(np.uint8)
    return np.repeat(levels[..., None], 3, axis=2)


def needs_size(reason: str) -> AmbiguousError:
    message = f"{reason}. Set data.images.size to the pixels a side to resize to, such as {USUAL_SIDE}."
    return AmbiguousError(f"{message} For photographs, {ENCODER_ADVICE}.", "images.size", USUAL_SIDE)


def _decode(entry: InputFile, size: int | None) -> NDArray[Any]:
    """Three bytes for each pixel, or one float if the file has more than 8 bits of grey."""
    data = entry.read()
    with warnings.catch_warnings(action="ignore"), _opened(entry, data) as image:
        pixels = image.width * image.height
        if not size and pixels > MAX_COLUMNS:
            raise needs_size(f"{quote(entry.name)} has {pixels:,} pixels, and the limit is {MAX_COLUMNS:,}")
        _check_pixels(entry, image)
        image = _upright(entry, image)
        if size:
            image = image.resize((size, size), resampling_filter(min(image.size), size))
        return np.asarray(image if image.mode == "F" else image.convert("RGB"))


@contextmanager
def _opened(entry: InputFile, data: bytes) -> Iterator[Image.Image]:
    """With only its header read. A failure to decode it inside the block names the file."""
    with readable(str(entry.path), "an image"):
        try:
            image = Image.open(io.BytesIO(data), formats=FORMATS)
        except UnidentifiedImageError:
            raise ValueError(f"it is empty, damaged, or none of {', '.join(FORMATS)}.") from None
        yield image


def _check_pixels(entry: InputFile, image: Image.Image) -> None:
    if (pixels := image.width * image.height) > MAX_IMAGE_PIXELS:
        raise InputError(f"{quote(entry.name)} has {pixels:,} pixels; the limit is {MAX_IMAGE_PIXELS:,}.")


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _upright(entry: InputFile, image: Image.Image) -> Image.Image:
    """As a viewer shows it on a white page, in the mode RGB, L or F. A colour profile is ignored."""
    ImageOps.exif_transpose(image, in_place=True)
    if _is_deep(image):
        return Image.fromarray(as_pixels(entry.name, np.asarray(image, np.float32)))
    image = on_white(image)
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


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
    if pixels.dtype == object:  # photographs, which are decoded to bytes
        return 255.0
    largest = max(float(pixels.max()), -float(pixels.min()))
    return next(top for top in (1.0, 255.0, largest) if largest <= top)
