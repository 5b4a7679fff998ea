"""Fits the subject head on the embedding of `specimen`, and measures it with the network of the reported fold.

Usage: build_specimen_head.py DATA_DIRECTORY UNRELATED_DIRECTORY RUN_DIRECTORY MODEL_CARD
"""

import json
import sys
from functools import partial
from pathlib import Path

from build_subject import describe_head, embed_views, write_card_table
from subject_data import list_subsets
from subject_heads import TEST_SOURCES, fit_head, measure_specimen_refusals, predict_left_out

from handlens.packs.archive import Pack, find_pack
from handlens.pictures.subjects import SPECIMEN_HEAD_FILE

STAGE_WIDTHS = 24, 32, 96, 320  # of MobileNetV2
# The thin sections of these sources are not among the network's out-of-distribution training images.
UNSEEN_SECTION_SOURCES = "nanjing", "nourlaban", "phillips", "presalt"


def build_specimen_head(data_directory: Path, unrelated_directory: Path, run_directory: Path, card_path: Path) -> None:
    subsets, pack = list_subsets(data_directory, unrelated_directory), Pack(find_pack("specimen"))
    (fold_file,) = run_directory.glob("folds/fold-1-*aware.hlpack")
    views, fold_views = (
        embed_views(each.load_model("litert"), subsets, each.manifest.grid.side) for each in (pack, Pack(fold_file))
    )
    fit = partial(fit_head, stage_widths=STAGE_WIDTHS)
    head = fit(views)
    fields = {"labels": head.classes_.tolist(), "encoder": pack.manifest.encoder}
    fields["head"] = describe_head(head, predict_left_out(views, fit))
    SPECIMEN_HEAD_FILE.write_text(json.dumps(fields) + "\n")
    left_out = predict_left_out(fold_views, fit)
    write_card_table(card_path, "specimen", measure_specimen_refusals(left_out, TEST_SOURCES + UNSEEN_SECTION_SOURCES))


if __name__ == "__main__":
    build_specimen_head(*map(Path, sys.argv[1:]))
