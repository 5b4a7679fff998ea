"""Decodes image files from phones and microscopes to upright 8-bit sRGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PIL import ExifTags, Image, UnidentifiedImageError

from handlens.core.errors import HandlensError
from handlens.pictures.bit_depth import reduce_bit_depth
from handlens.pictures.color import METADATA_ERRORS, ColorTransform, find_color_transform
from handlens.pictures.pages import select_page
from handlens_runtimes.extras import describe_broken_library

# fmt: off
DECODABLE_SUFFIXES = frozenset({
    ".apng", ".avif", ".bmp", ".btf", ".dib", ".heic", ".heif", ".hif", ".jfi", ".jfif", ".jif", ".jpe", ".jpeg",
    ".jpg", ".mpo", ".pjp", ".pjpeg", ".png", ".tf2", ".tf8", ".tif", ".tiff", ".webp",
})
RAW_SUFFIXES = frozenset({
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".kdc", ".mef", ".mos",
    ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f",
})
UNSUPPORTED_SUFFIXES = frozenset({".czi", ".gif", ".jp2", ".jxl", ".lif", ".nd2", ".pgm", ".ppm", ".psd", ".zvi"})
# fmt: on
SUFFIXES = DECODABLE_SUFFIXES | RAW_SUFFIXES | UNSUPPORTED_SUFFIXES
FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP"  # Some of Pillow's other decoders start subprocesses.
JPEG_SIGNATURE = b"\xff\xd8\xff"
RAW_MESSAGE = "it is a camera raw photo; export it as JPEG"
TRANSPOSED_ORIENTATIONS = 5, 6, 7, 8  # EXIF orientations
MAX_PIXELS = 210_000_000  # just above a phone's largest sensor
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow raises an error at twice this value.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin)$")  # about size, and malformed EXIF


def read_image(path: Path, side: int) -> Image.Image:
    """Return the uncropped image in sRGB. A large one may be downscaled, with no side shorter than `side`."""
    image, transform = decode_image(path, side)
    return transform(image.reduce(max(min(image.size) // side, 1))) if transform else image


def decode_image(source: Path | Image.Image, side: int) -> tuple[Image.Image, ColorTransform | None]:
    """Return the upright 8-bit image and its transform to sRGB, which the caller applies after downscaling."""
    if not isinstance(source, Path):
        return _convert_mode(_apply_orientation(reduce_bit_depth(source)))
    with open_image(source) as file:
        if file.format == "TIFF" and ExifTags.Base.DNGVersion in file.getexif():  # Its first page is a thumbnail.
            raise HandlensError(RAW_MESSAGE)
        page = select_page(file)
        page.draft("RGB", (side, side))
        image = reduce_bit_depth(page)
        _apply_orientation_in_place(image)
        return _convert_mode(image)


def _apply_orientation(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation without modifying `image`, which is copied only if it must be transposed."""
    if (orientation := _read_orientation(image)) != 1:
        image = image.copy()
        image.getexif()[ExifTags.Base.Orientation] = orientation  # A copy lacks tags that were set in memory.
        _apply_orientation_in_place(image)
    return image


def read_oriented_size(image: Image.Image) -> tuple[int, int]:
    """Decode an image from `open_image`, to detect corruption, and return its upright size. JPEG uses 1/8 scale."""
    size = image.size
    if image.draft(None, (1, 1)) is None:
        _apply_orientation_in_place(image)
        return image.size
    return size[::-1] if _read_orientation(image) in TRANSPOSED_ORIENTATIONS else size


def _apply_orientation_in_place(image: Image.Image) -> None:
    if _read_orientation(image) != 1:
        from PIL import ImageOps

        with suppress(*METADATA_ERRORS):  # Pillow transposes the pixels first, then fails to rewrite a malformed tag.
            ImageOps.exif_transpose(image, in_place=True)


def _read_orientation(image: Image.Image) -> object:
    """Decode `image`, and return its EXIF orientation, or 1 if that is absent or unreadable."""
    image.load()
    with suppress(*METADATA_ERRORS):
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    return 1


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open `path` and read only its header. Decoding errors inside the context become `HandlensError`."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() in RAW_SUFFIXES:
                raise HandlensError(RAW_MESSAGE)
            # Given a path, Pillow imports one decoder instead of five, but it may memory-map formats other than JPEG.
            source = path if (header := file.read(32)).startswith(JPEG_SIGNATURE) else file
            with Image.open(source, formats=_select_formats(header)) as image:
                yield image
    except UnidentifiedImageError as error:
        raise HandlensError("it is not a JPEG, PNG, TIFF, BMP, WebP, AVIF or HEIC image; export it as JPEG") from error
    except Image.DecompressionBombError as error:
        raise HandlensError(f"it has more than {MAX_PIXELS // 10**6} megapixels") from error
    except (*METADATA_ERRORS, EOFError, OSError, RuntimeError) as error:
        raise HandlensError(getattr(error, "strerror", None) or f"the picture is damaged: {error}") from error


def _convert_mode(image: Image.Image) -> tuple[Image.Image, ColorTransform | None]:
    """Convert to RGB on a white background. CMYK with a profile is left for its transform to convert."""
    transform = find_color_transform(image)
    if transform and image.mode == "CMYK":
        return image, transform
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB"), transform


def _select_formats(header: bytes) -> tuple[str, ...]:
    if header[:2] in (b"II", b"MM") and not hasattr(Image.core, "libtiff_decoder"):  # type: ignore[attr-defined]
        from handlens.pictures import tiff

        tiff.register_plugin()
    if header[4:8] != b"ftyp":
        return FORMATS
    if b"avif" in header:
        if "AVIF" not in Image.registered_extensions().values():
            raise HandlensError("this installation of Pillow has no AVIF decoder; export the image as JPEG")
        return ("AVIF",)
    if "HEIF" not in Image.OPEN:  # The Android app registers the system's decoder.
        try:
            import pillow_heif  # Imported lazily: it is slow to load, and unavailable on Android.
        except Exception as error:  # An installed library may raise any exception.
            message = describe_broken_library(error) or "reading HEIC needs the pillow-heif package"
            raise HandlensError(message) from error
        pillow_heif.register_heif_opener()
    return ("HEIF",)
