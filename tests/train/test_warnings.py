"""Training writes only its own progress to standard error."""

import gc
import re

import pytest

import handlens_train

TINY_NETWORK = {"backbone": "test_resnet", "side": 32, "weights": "none"}
TINY_PROBE = {"members": [{"backbone": "resnet18.a1_in1k", "side": 32}]}
PROGRESS_LINE = re.compile(r"\S+: (epoch )?\d+/\d+.*")


@pytest.mark.parametrize(
    ("recipe", "data_fixture", "settings"),
    [
        ("teacher", "drawn_grains", TINY_PROBE),
        ("rock-vit", "drawn_grains", {"network": TINY_NETWORK, "training": {"epochs": 1}, "final": False}),
        ("raman", "small_zip", {"network": {"embedding": 16}, "training": {"epochs": 1}}),
        ("raman-paper", "small_zip", {"minerals": ["Quartz", "Albite"], "training": {"epochs": 1}}),
    ],
)
def test_a_small_training_emits_no_warnings(recipe, data_fixture, settings, request, tmp_path, recwarn, caplog, capfd):
    data = request.getfixturevalue(data_fixture)
    gc.collect()  # Otherwise an earlier test's ResourceWarning could be recorded during this one.
    recwarn.clear()
    handlens_train.train(handlens_train.start(recipe, data, tmp_path, settings=settings | {"folds": 2}))
    assert [f"{warning.filename}: {warning.message}" for warning in recwarn] == []
    assert caplog.messages == []
    lines = capfd.readouterr().err.splitlines()
    assert lines
    assert [line for line in lines if not PROGRESS_LINE.fullmatch(line)] == []
