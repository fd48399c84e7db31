"""Decodes one image file as a viewer would show it. Worker processes import this, so it imports little."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 64_000_000
"""In one file, before resizing."""

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".tif", ".tiff", ".webp", ".jp2"),
)
_QUARTER_TURNS = (5, 6, 7, 8)
_SMALL_FILE = 2**15
_METADATA_MARKER = b"\xff\xe1"


class Picture(NamedTuple):
    """One file's content, or what is wrong with it."""

    shape: tuple[int, ...] = ()
    """Height, width and channels: upright, before resizing."""
    pixels: np.ndarray | None = None
    bits: int = 8
    """8 or 16 for integers, 32 for floats."""
    transparent: bool = False
    problem: str = ""


def decode_all(files: Sequence[str], size: tuple[int, ...] | None, largest: int) -> list[Picture]:
    """Decode files, resized if a size is given. Those of more than ``largest`` pixels are only measured."""
    pictures = []
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of odd metadata, and of sizes that we refuse.
        for file in files:
            try:
                pictures.append(_plain_jpeg(file, size, largest) or _decode(file, size, largest))
            except UnidentifiedImageError:
                pictures.append(Picture(problem="it is empty, damaged or not an image"))
            except Exception as error:  # Each of Pillow's decoders raises types of its own.
                pictures.append(Picture(problem=getattr(error, "strerror", None) or str(error) or "it is damaged"))
    return pictures


def decode_packed(files: Sequence[str], size: tuple[int, ...] | None, largest: int) -> list[Picture] | np.ndarray:
    """The same as one array, where that loses nothing: many small ones are slow to send between processes."""
    pictures = decode_all(files, size, largest)
    pixels = [each.pixels for each in pictures if each.pixels is not None and each.pixels.shape == each.shape]
    plain = {each._replace(pixels=None) for each in pictures} == {Picture(pictures[0].shape)}
    return np.stack(pixels) if plain and len(pixels) == len(pictures) else pictures


def unpacked(packed: list[Picture] | np.ndarray) -> list[Picture]:
    if isinstance(packed, list):
        return packed
    shape = packed.shape[1:]
    return [Picture(shape, pixels) for pixels in packed]


def resize(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Stretch one height×width×channels picture, with antialiasing."""
    if pixels.shape[:2] == size:
        return pixels
    bands = (Image.fromarray(band) for band in np.moveaxis(pixels, -1, 0))
    return np.stack([np.asarray(band.resize((size[1], size[0]), Image.Resampling.BILINEAR)) for band in bands], -1)


def upright_pixels(image: Image.Image) -> np.ndarray:
    """Height×width×channels, with one channel or three, and with transparency laid on white."""
    image = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        if image.mode not in ("L", "RGB"):
            image = image.convert("L" if image.mode == "1" else "RGB")
    return np.atleast_3d(np.asarray(image))


def _plain_jpeg(file: str, size: tuple[int, ...] | None, largest: int) -> Picture | None:
    """A small JPEG without metadata. Pillow gives the same pixels, but spends most of its time on the header."""
    if not file.lower().endswith((".jpg", ".jpeg")):
        return None
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 (a Path costs as much as reading the file)
        content = stream.read(_SMALL_FILE)
    if len(content) == _SMALL_FILE or _METADATA_MARKER in content or not content.endswith(b"\xff\xd9"):
        return None
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        if colours not in ("YCbCr", "Gray") or height * width > largest:
            return None
        pixels = simplejpeg.decode_jpeg(content, "GRAY" if colours == "Gray" else "RGB", strict=True)
    except (ValueError, KeyError):
        return None
    return Picture(pixels.shape, resize(pixels, size) if size else pixels)


def _decode(file: str, size: tuple[int, ...] | None, largest: int) -> Picture:
    with Image.open(file, formats=_FORMATS) as image:
        width, height = image.size
        if width * height > MAX_PIXELS:
            return Picture(problem=f"{height}×{width} is over the limit of {MAX_PIXELS:,} pixels")
        if image.format != "MPO" and getattr(image, "is_animated", False):  # MPO: a photo with its preview.
            return Picture(problem="it has several frames (save a volume as .npz)")
        if width * height > largest:
            # Pillow reports a TIFF's size upright already.
            if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
                width, height = height, width
            return Picture((height, width, 3 if Image.getmodebase(image.mode) != "L" else 1))
        pixels = upright_pixels(image)
        bits = {"u1": 8, "f4": 32}.get(pixels.dtype.str[1:], 16)
        transparent = (
            bits == 8 and image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255
        )
    if bits == 32 and not np.isfinite(pixels).all():
        return Picture(problem="it has NaN or infinite values")
    if bits == 16 and pixels.min() >= 0 and pixels.max() < 2**16 and not (pixels % 257).any():
        pixels = (pixels // 257).astype(np.uint8)  # Eight bits, widened.
    elif bits > 8:
        pixels = pixels.astype(np.float32)
    return Picture(pixels.shape, resize(pixels, size) if size else pixels, bits, bool(transparent))
