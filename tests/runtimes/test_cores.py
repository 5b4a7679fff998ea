import itertools
import multiprocessing
import threading
import time

import numpy as np
import pytest

from handlens.packs.archive import Pack, find_pack
from handlens_runtimes import cores
from handlens_runtimes.cores import ThreadCountTuner, count_usable_cores, map_in_parallel, map_short_calls
from handlens_runtimes.quantization import quantize_tensor


@pytest.fixture(autouse=True)
def set_three_cores(monkeypatch):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: {0, 1, 2}, raising=False)


def test_map_uses_all_cores_and_preserves_order():
    barrier = threading.Barrier(3, timeout=30)

    def wait_for_other_workers(number):
        barrier.wait()
        return number, count_usable_cores()

    assert list(map_in_parallel(wait_for_other_workers, range(9))) == [(number, 1) for number in range(9)]
    assert count_usable_cores() == 3


def test_map_bounds_prefetch_on_infinite_input():
    stream = itertools.count()
    assert list(itertools.islice(map_in_parallel(str, stream), 2)) == ["0", "1"]
    assert next(stream) <= 1 + 3 + cores.PREFETCH_COUNT


def test_map_runs_later_items_while_the_first_is_slow():
    last_item_done = threading.Event()

    def wait_for_last_item(index):
        if index == 15:
            last_item_done.set()
        return index > 0 or last_item_done.wait(timeout=30)

    assert all(map_in_parallel(wait_for_last_item, range(16)))


def test_map_yields_results_of_a_slow_source_without_filling_its_queue():
    stream = itertools.count()
    slow_source = (time.sleep(0.02) or number for number in stream)
    assert next(map_in_parallel(str, slow_source)) == "0"
    assert next(stream) < cores.PREFETCH_COUNT


@pytest.mark.parametrize(("count", "enabled"), [(0, True), (1, True), (5, False)])
def test_map_uses_calling_thread_for_single_item_or_when_disabled(count, enabled):
    thread_ids = map_in_parallel(lambda _: threading.get_ident(), range(count), enabled)
    assert list(thread_ids) == [threading.get_ident()] * count


def test_map_raises_error_at_index_of_failing_item():
    results = map_in_parallel(lambda number: 6 // number, [3, 2, 0, 1])
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_short_calls_use_two_threads_and_preserve_order():
    barrier = threading.Barrier(2, timeout=30)

    def wait_for_other_thread(number):
        barrier.wait()
        return -number

    assert map_short_calls(wait_for_other_thread, [1, 2]) == [-1, -2]


def test_short_calls_run_on_the_calling_thread_while_the_pool_is_busy():
    release = threading.Event()
    for _ in range(cores.MAX_THREADS):
        cores._start_persistent_pool().submit(release.wait, 30)
    try:
        assert map_short_calls(lambda _: threading.get_ident(), range(5)) == [threading.get_ident()] * 5
    finally:
        release.set()


def test_tuner_adapts_to_load_and_ignores_one_outlier(monkeypatch):
    clock, tuner = [0], ThreadCountTuner(1, 2)
    monkeypatch.setattr(cores, "perf_counter", lambda: clock[0])

    def run_calls(count, seconds):
        for _ in range(count):
            with tuner.measure_call(1) as threads:
                clock[0] += seconds[threads]
            yield threads

    idle, busy = {1: 17, 2: 10}, {1: 17, 2: 28}
    assert list(run_calls(5, idle)) == [1, 2, 2, 2, 2]
    assert [*run_calls(1, {2: 500}), *run_calls(1, idle)] == [2, 2]
    assert list(run_calls(5, busy))[-3:] == [1, 1, 1]
    assert list(run_calls(cores.RETRY_INTERVAL_CALLS + 3, idle))[-3:] == [2, 2, 2]


@pytest.mark.parametrize("runtime_name", ["litert", "onnx"])
def test_outputs_are_independent_of_threads_concurrency_and_dtype(runtime_name, rng):
    runtime = Pack(find_pack("grain")).load_model(runtime_name)
    batches = rng.integers(256, size=(12, 1, *runtime.input_shape), dtype=np.uint8)
    expected = [runtime.run(batch.astype(np.float32))["embedding"] for batch in batches]
    runtime.enable_thread_tuning()
    for map_function in map, map_in_parallel:
        np.testing.assert_array_equal(
            [outputs["embedding"] for outputs in map_function(runtime.run, batches)], expected
        )


@pytest.mark.parametrize(
    ("quantization", "dtype"), [((1.0, -128), np.int8), ((2.0, -128), np.int8), ((1.0, 0), np.uint8), ((0, 0), "f4")]
)
def test_uint8_and_float32_quantize_identically(quantization, dtype):
    details, levels = {"quantization": quantization, "dtype": dtype}, np.arange(256)
    from_bytes, from_floats = (
        quantize_tensor(levels.astype(input_dtype), details) for input_dtype in (np.uint8, np.float32)
    )
    np.testing.assert_array_equal(from_bytes, from_floats, strict=True)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform has no fork")
def test_forked_process_uses_one_core():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(count_usable_cores) == 1
