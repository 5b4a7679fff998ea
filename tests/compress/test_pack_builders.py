"""The contract of every entry in PACK_BUILDERS. test_build.py and test_images.py build a pack with each."""

import pytest

import handlens_compress
import handlens_train
from handlens import HandlensError
from handlens.packs.archive import SHIPPED_PACKS, Pack
from handlens_compress import release
from handlens_compress.api import PACK_BUILDERS
from handlens_train.api import RECIPE_KINDS

DATA_FIXTURES = {"raman": "small_zip", "picture": "drawn_grains"}
LOADED_PACKS = {"raman": "raman", "picture": "grain"}


def test_every_packable_kind_has_a_builder():
    assert set(PACK_BUILDERS) == {name for name, kind in RECIPE_KINDS.items() if kind.packable}


@pytest.mark.parametrize("name", [name for name, builder in PACK_BUILDERS.items() if builder.check_parity])
def test_the_parity_check_has_a_row_for_each_runtime(name, request):
    kind = RECIPE_KINDS[name]
    pack = Pack(SHIPPED_PACKS[LOADED_PACKS[kind.family]])
    dataset = kind.read_dataset(request.getfixturevalue(DATA_FIXTURES[kind.family]), pack.manifest.name)
    (table,) = PACK_BUILDERS[name].check_parity(pack, dataset.sample_items(12)).tables
    assert [row["runtime"] for row in table.records()] == pack.runtimes


def test_a_converter_that_cannot_be_installed_fails_before_training(small_zip, tmp_path, monkeypatch):
    def fail_installation():
        raise HandlensError("can't install the TFLite converter")

    monkeypatch.setattr(release, "install_converter", fail_installation)
    with pytest.raises(HandlensError, match="can't install"):
        handlens_compress.build("raman", small_zip, run=tmp_path)
    assert not list(tmp_path.glob("*.safetensors"))


def test_a_kind_without_a_builder_is_rejected(drawn_grains, tmp_path):
    with pytest.raises(HandlensError, match="only a teacher"):
        handlens_compress.compress(handlens_train.start("teacher", drawn_grains, tmp_path))
