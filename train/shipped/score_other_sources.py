"""Scores the `mineral` pack on quartz and feldspar from sources that it was not trained on.

Those sources don't split their feldspars, so either feldspar is correct.

Usage: score_other_sources.py TABLE PACK
"""

import sys
from pathlib import Path

import numpy as np

from handlens.packs.archive import DEFAULT_RUNTIME, Pack
from handlens_train.pictures.dataset import ImageSet, read_images
from handlens_train.pictures.pack_evaluation import record_predictions
from handlens_train.report import Rows, Table, compute_percentages, format_markdown

FELDSPARS = "K-feldspar", "plagioclase"


def score_sources(images: ImageSet, pack: Pack) -> Table:
    records = record_predictions(pack, images, [DEFAULT_RUNTIME])[DEFAULT_RUNTIME]
    sources = images.get_column("source")
    labels = np.array(["feldspar" if label in FELDSPARS else label for label in pack.manifest.labels])
    is_correct, is_accepted = labels[records["predicted"]] == images.labels, records["accepted"]
    rows: Rows = []
    for source, label in sorted(set(zip(sources.tolist(), images.labels.tolist(), strict=True))):
        mask = (sources == source) & (images.labels == label)
        percentages = compute_percentages(is_correct[mask], is_accepted[mask], is_correct[mask & is_accepted])
        rows.append([source, label, int(mask.sum()), *percentages])
    return Table("Other sources", ["source", "class", "pictures", "first right %", "named %", "named right %"], rows)


if __name__ == "__main__":
    table_path, pack_path = map(Path, sys.argv[1:])
    print(format_markdown([score_sources(read_images(table_path), Pack(pack_path))]))
