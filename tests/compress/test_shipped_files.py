"""Every shipped pack's file for TensorRT, in ONNX Runtime.

test_build.py and test_images.py run the same gate on the other four packs' real data.
"""

import runpy
from pathlib import Path

import onnx
import pytest

import handlens_compress
from handlens.packs import self_check
from handlens.packs.archive import SHIPPED_PACKS, Pack
from handlens_compress.tensorrt_rules import find_rule_violations
from handlens_runtimes import RUNTIMES
from support import list_shipped_models


@pytest.mark.parametrize(("name", "runtime"), list_shipped_models(["onnx-for-tensorrt"]))
def test_the_file_keeps_tensorrts_rules_and_gives_the_recorded_outputs(name, runtime):
    pack = Pack(SHIPPED_PACKS[name])
    model = onnx.load_from_string(pack.read_bytes(RUNTIMES["tensorrt"].member))
    onnx.checker.check_model(model, full_check=True)
    assert find_rule_violations(model) == []
    # Half the limit, so that a sound engine, which rounds a little differently, is not refused on the device.
    errors, limits = self_check.check_runtime(pack, runtime)
    assert all(error <= limit / 2 for error, limit in zip(errors, limits, strict=True))


def test_the_point_counter_passes_the_gate_on_real_points(data_dir, tmp_path, rng):
    script = runpy.run_path(Path(__file__).parents[2] / "train/shipped/cut_points.py")
    script["write_views"](list(script["extract_field_views"](data_dir / "fields", rng))[::6], tmp_path)
    result = handlens_compress.parity("count", tmp_path)
    assert result.faults == []
    assert "onnx-for-tensorrt" in [row["runtime"] for row in result.tables[1].records()]
