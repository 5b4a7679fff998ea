"""Writes a field's overlay and its table of points, for counting in a spreadsheet."""

import io
from collections.abc import Sequence
from pathlib import Path

from handlens.core.files import find_unused_path, write_files
from handlens.core.rock_results import CountedPoint
from handlens.core.tables import encode_csv
from handlens.counting.categories import DEFAULT_CATEGORIES, Categories, find_preset_name, format_categories
from handlens.counting.classification import ClassifiedField
from handlens.counting.corrections import CATEGORIES_COLUMN, POINT_COLUMNS, compute_checksum
from handlens.counting.patches import resize_field
from handlens.counting.summary import order_points
from handlens.pictures.reading import read_image

# fmt: off
COLORS = (
    "#ffffff", "#e69f00", "#009e73", "#56b4e9", "#cc79a7", "#f0e442", "#0072b2", "#d55e00", "#999999", "#5d3a9b",
    "#b2df8a", "#8c510a",
)
# fmt: on
OVERLAY_SIDE = 1200
MARKER_RADIUS = 7  # pixels
LEGEND_ROW_HEIGHT, LEGEND_PADDING = 24, 8  # pixels


def write_review_files(
    output_directory: Path, field: ClassifiedField, points: Sequence[CountedPoint], categories: Categories
) -> list[str]:
    """Write the overlay and the table under unused names, and return their paths.

    The table is in checking order. It has the model's labels only for the default categories, which the model knows.
    Other categories are recorded in its first row, because a key such as p has another meaning in each set.
    """
    file, points_by_index = field.files[0], dict(zip(field.indices.tolist(), points, strict=True))
    overlay_path = find_unused_path(output_directory / f"{file.stem}-overlay.png", ".csv")
    table_path, checksum = overlay_path.with_suffix(".csv"), compute_checksum(file)
    rows: list[tuple[object, ...]] = []
    for rank, (_, index) in enumerate(order_points([field]), 1):
        point = points_by_index[index]
        labels = point.model, point.probability, point.label
        cells = labels if categories == DEFAULT_CATEGORIES else ("", "", point.label * point.checked)
        rows.append((file.name, index + 1, point.x, point.y, *cells, "yes" * point.checked, checksum, rank))
    text = format_categories(categories)
    heading = *POINT_COLUMNS, "order", *[CATEGORIES_COLUMN] * bool(text)
    if text:
        rows = [(*rows[0], find_preset_name(text) or text), *((*row, "") for row in rows[1:])]
    overlay = _render_overlay(file, points_by_index, categories)
    write_files({overlay_path: overlay, table_path: encode_csv([heading, *rows])})
    return [str(overlay_path), str(table_path)]


def _render_overlay(file: Path, points: dict[int, CountedPoint], categories: Categories) -> bytes:
    """Return a PNG of the field with a legend. Checked points are squares, and the others circles."""
    from PIL import Image, ImageDraw, ImageFont  # Imported lazily: ImageFont loads FreeType.

    image, font = resize_field(read_image(file, OVERLAY_SIDE), OVERLAY_SIDE), ImageFont.load_default(13)
    colors = {category.name: COLORS[index % len(COLORS)] for index, category in enumerate(categories)}
    texts = {category.name: f"{category.name} ({category.key})" for category in categories}
    column_width = int(max(map(font.getlength, texts.values()))) + 6 * MARKER_RADIUS
    column_count = image.width // column_width
    legend_height = 2 * LEGEND_PADDING + LEGEND_ROW_HEIGHT * -(-len(categories) // column_count)
    canvas = Image.new("RGB", (image.width, image.height + legend_height), "white")
    canvas.paste(image)
    draw = ImageDraw.Draw(canvas)

    def draw_marker(x: float, y: float, color: str | None, text: str, is_square: bool = False) -> None:
        box = x - MARKER_RADIUS, y - MARKER_RADIUS, x + MARKER_RADIUS, y + MARKER_RADIUS
        (draw.rectangle if is_square else draw.ellipse)(box, color, "black" if color else "red", 2)
        draw.text((x + MARKER_RADIUS + 3, y), text, "black", font, "lm", stroke_width=2, stroke_fill="white")

    for index, point in points.items():
        color = colors[point.label] if point.checked or categories == DEFAULT_CATEGORIES else None
        draw_marker(point.x * image.width, point.y * image.height, color, str(index + 1), point.checked)
    for index, (name, text) in enumerate(texts.items()):
        row, column = divmod(index, column_count)
        y = image.height + LEGEND_PADDING + LEGEND_ROW_HEIGHT * (row + 0.5)
        draw_marker(3 * MARKER_RADIUS + column_width * column, y, colors[name], text)
    buffer = io.BytesIO()
    canvas.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
