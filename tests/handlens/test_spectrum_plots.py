"""The fit of expected bands, its plot, and `identify --explain` on spectra."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import handlens
from handlens import Composition, Spectrum
from handlens.raman.peak_fitting import render_peaks
from handlens.raman.plot_layout import AUXILIARY, DIGIT_WIDTH, compute_plot_layout
from handlens.raman.spectrum_fit import FIT_GRID, fit_spectrum
from handlens.raman.spectrum_plot import MAX_PLOTS, draw_spectrum, select_plotted_points
from handlens_bench.simulate import SHIFTS, format_csv
from handlens_cli import display
from identified_points import build_band_table, create_point, simulate_mixture, write_raman_pack
from support import parse_json_lines, run_handlens

BAND_TABLE = build_band_table()
MIXTURE = simulate_mixture({"Quartz": 1, "Calcite": 0.5})


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return write_raman_pack(tmp_path_factory.mktemp("packs") / "bands.hlpack")


def read_svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def get_peak_label(fit, position):
    (label,) = (peak.label for peak in fit.peaks if abs(peak.position - position) < 1.5)
    return label


@pytest.mark.parametrize(("offset", "broadening"), [(0, 0), (4, 0), (-3, 10)])
def test_fit_recovers_scales_and_offset(offset, broadening):
    spectrum = simulate_mixture({"Quartz": 1, "Calcite": 0.5}, offset, broadening)
    fit = fit_spectrum(spectrum, create_point({"Quartz": 0.7, "Calcite": 0.3}), BAND_TABLE)
    assert [component.offset for component in fit.components] == [offset, offset]
    quartz_area, calcite_area = (np.prod(component.bands[0, 1:]) for component in fit.components)
    assert calcite_area / quartz_area == pytest.approx(0.5 * 5 / 9, rel=0.1)
    assert fit.explained_fraction > 0.98
    assert [get_peak_label(fit, position + offset) for position in (464, 1086)] == ["Quartz", "Calcite"]


def test_missing_component_remains_in_the_residual():
    fit = fit_spectrum(MIXTURE, point := create_point({"Quartz": 1}), BAND_TABLE)
    assert FIT_GRID.shifts[np.nanargmax(fit.residual)] == 1086
    assert get_peak_label(fit, 1086) is None
    assert {"464", "1086?"} <= set(read_svg_texts(draw_spectrum(MIXTURE, point, BAND_TABLE)))


def test_absent_component_gets_no_scale_and_no_peak():
    fit = fit_spectrum(simulate_mixture({"Quartz": 1}), create_point({"Quartz": 0.6, "Dolomite": 0.4}), BAND_TABLE)
    assert 0 <= np.nanmax(fit.components[1].curve) < 0.02
    assert {peak.label for peak in fit.peaks} == {"Quartz"}


def find_peak_positions(intensity, label="my ore"):
    return [peak.position for peak in fit_spectrum(Spectrum(SHIFTS, intensity), create_point({label: 1}), None).peaks]


@pytest.mark.parametrize("label", ["my ore", "glass"])
@pytest.mark.parametrize("edge", [SHIFTS[0] + 5, 160, 250])
def test_filter_edge_is_not_a_peak(rng, edge, label):
    transmission = 0.5 + 0.5 * np.tanh((SHIFTS - edge) / 12)
    signal = 4 * np.exp(-SHIFTS / 400) + render_peaks(np.array([(700, 1, 12)]), SHIFTS)
    positions = find_peak_positions(transmission * signal + rng.normal(0, 0.004, len(SHIFTS)), label)
    assert positions == pytest.approx([700], abs=3)


def test_smoothed_noise_is_not_a_peak(rng):
    noise = np.convolve(rng.normal(0, 0.15, len(SHIFTS)), np.hanning(11) / 5, "same")
    assert find_peak_positions(render_peaks(np.array([(700, 1, 12)]), SHIFTS) + noise) == pytest.approx([700], abs=2)


@pytest.mark.parametrize("label", ["glass", "disordered carbon"])
def test_amorphous_material_keeps_its_broad_bands(rng, label):
    bands = render_peaks(np.array([(500, 1, 180), (980, 0.8, 200)]), SHIFTS)
    intensity = bands + 2 * np.exp(-SHIFTS / 900) + rng.normal(0, 0.01, len(SHIFTS))
    fit = fit_spectrum(Spectrum(SHIFTS, intensity), create_point({label: 1}), BAND_TABLE)
    assert [peak.position for peak in fit.peaks] == pytest.approx([500, 980], abs=10)
    assert fit.heights[FIT_GRID.shifts == 590] > 0.35


def test_band_that_lacks_the_offset_is_assigned():
    bands = np.array(BAND_TABLE.get_bands("Calcite"))
    bands[:, 0] += [6] + [-2] * (len(bands) - 1)
    fit = fit_spectrum(Spectrum(SHIFTS, render_peaks(bands, SHIFTS)), create_point({"Calcite": 1}), BAND_TABLE)
    assert fit.components[0].offset >= 4
    assert {peak.label for peak in fit.peaks} == {"Calcite"}


def test_baseline_is_in_the_unit_of_the_spectrum():
    fit = fit_spectrum(Spectrum(SHIFTS[::-1], MIXTURE.intensity[::-1]), create_point({"Quartz": 1}), None)
    assert np.nanmedian(np.abs(fit.baseline - 1000 * (1 + FIT_GRID.shifts / 2000))) < 5


@pytest.mark.parametrize("candidates", [["Albite", "Microcline"], ["Quartz"]])
def test_group_uses_the_species_that_fits_best(candidates):
    point = create_point({"feldspar": 1}, candidates=candidates)
    (component,) = fit_spectrum(simulate_mixture({"Microcline": 1}), point, BAND_TABLE).components
    assert (component.label, component.species) == ("feldspar", "Microcline")


@pytest.mark.parametrize(
    ("fractions", "band_table"),
    [({"Quartz": 1}, None), *((label, BAND_TABLE) for label in ({"my ore": 1}, {"organic": 1}, "no band, only noise"))],
)
def test_peaks_are_plotted_alone_without_expected_bands(fractions, band_table):
    texts = read_svg_texts(draw_spectrum(MIXTURE, create_point(fractions, candidates=["Quartz"]), band_table))
    assert {"464", "1086"} <= set(texts)
    assert not any("expected bands" in text or "Residual" in text for text in texts)


def test_rejected_spectrum_shows_its_first_candidate_and_assigns_no_peak():
    point = create_point("unlike any mineral", candidates=["Quartz", "Calcite"])
    assert not any(peak.label for peak in fit_spectrum(MIXTURE, point, BAND_TABLE).peaks)
    texts = read_svg_texts(draw_spectrum(MIXTURE, point, BAND_TABLE))
    assert "Quartz (first candidate, not accepted): expected bands" in texts


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "spectrum",
    [
        Spectrum(SHIFTS, np.zeros(len(SHIFTS))),
        Spectrum(SHIFTS + 2800, MIXTURE.intensity),
        Spectrum(SHIFTS[270:292], MIXTURE.intensity[270:292]),
        Spectrum(np.delete(SHIFTS, slice(400, 600)), np.delete(MIXTURE.intensity, slice(400, 600))),
        Spectrum(np.full(20, 500), np.arange(20)),
        Spectrum(SHIFTS.tolist(), MIXTURE.intensity.tolist()),
    ],
    ids=["flat", "out of range", "narrow", "gap", "one shift", "lists"],
)
@pytest.mark.parametrize("label", ["Quartz", "glass"])
def test_degenerate_spectrum_gives_valid_svg(spectrum, label):
    svg = draw_spectrum(spectrum, create_point({label: 1}), BAND_TABLE)
    assert "Raman shift (cm⁻¹)" in read_svg_texts(svg)
    assert "nan" not in svg


def test_names_are_escaped():
    point = create_point({"<b>&\x01": 1}, file="<script>\udcff.txt")
    assert read_svg_texts(draw_spectrum(MIXTURE, point, BAND_TABLE).encode())[:2] == ["<b>&  90%", "<script> .txt #1"]


@pytest.mark.parametrize(("width", "font_size"), [(720, 12), (300, 12), (300, 24)])
def test_peak_labels_are_inside_the_plot_and_do_not_overlap(width, font_size):
    fit = fit_spectrum(simulate_mixture({"Albite": 1, "Muscovite": 1}), create_point({"Albite": 1}), BAND_TABLE)
    labels = [text for text in compute_plot_layout(fit, width, 400, font_size).texts if text.style != AUXILIARY]
    half_widths = {label: DIGIT_WIDTH * font_size * len(label.text) / 2 for label in labels}
    assert len(labels) >= 3
    assert all(half <= label.x <= width - half and label.y > font_size for label, half in half_widths.items())
    for first, second in combinations(labels, 2):
        assert abs(first.x - second.x) > half_widths[first] + half_widths[second] or abs(first.y - second.y) > font_size


def test_large_map_plots_the_most_probable_point_of_each_combination():
    points = [create_point({"Quartz": 1}, probability=index / 100) for index in range(50)]
    points += [create_point({"Quartz": 0.6, "Calcite": 0.4}), create_point("no band"), create_point("unlike any")]
    assert select_plotted_points(points) == [49, 50, 51, 52]
    points += [create_point({f"species {index}": 1}) for index in range(50)]
    assert len(selected := select_plotted_points(points)) == MAX_PLOTS
    assert 49 in selected


def test_explain_writes_new_plots_and_keeps_results_and_order(pack, tmp_path, example):
    sources = [example, tmp_path / "missing.txt", MIXTURE]
    expected = handlens.identify(sources, model=pack)
    first, second = (handlens.identify(sources, model=pack, explain=tmp_path / "plots") for _ in range(2))
    assert first.pop(10) == second.pop(10) == expected.pop(10)
    assert [replace(point, plot=None, peaks=[]) for point in first] == expected
    assert [Path(points[0].plot).name for points in (first, second)] == ["granite-1-fit.svg", "granite-1-fit-2.svg"]
    assert len(list((tmp_path / "plots").iterdir())) == 22
    assert "464" in read_svg_texts(Path(first[0].plot).read_bytes())


def test_command_prints_peaks_and_explains_spectra_with_images(pack, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("quartz.csv").write_text(format_csv([simulate_mixture({"Quartz": 1})]))
    output = run_handlens("identify", "quartz.csv", "--explain", "--model", pack).stdout
    assert "quartz.csv: peaks (cm⁻¹): Quartz 128, 206," in output
    assert "Wrote plots/quartz-fit.svg" in output
    point, picture = parse_json_lines(run_handlens("identify", "quartz.csv", photo(), "--explain", "--json"))
    assert (point["plot"], picture["heat_map"]) == ("plots/quartz-fit-2.svg", "heat-maps/photo-heat.png")


def test_pack_without_band_table_gives_unassigned_peaks(tmp_path):
    model = write_raman_pack(tmp_path / "old.hlpack", has_bands=False)
    (point,) = handlens.identify(MIXTURE, model=model, explain=tmp_path)
    assert {peak.label for peak in point.peaks} == {None}


def test_unwritable_output_directory_is_an_error(tmp_path):
    (tmp_path / "plots").touch()
    with pytest.raises(handlens.HandlensError, match="can't write"):
        handlens.identify(MIXTURE, explain=tmp_path / "plots")


def test_table_shows_components_composition_and_reranking(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "200")
    points = [
        create_point({"Forsterite": 0.65, "glass": 0.35}, composition=Composition("Fo", 90.6, 2.6)),
        create_point({"Augite": 1}, reranked_from="Diopside"),
        replace(create_point({"organic": 1}), reason="not a mineral: probably epoxy"),
        create_point({"disordered carbon": 1}),
    ]
    display.show_identifications(points)
    output = capsys.readouterr().out
    for text in (
        "Forsterite (olivine) 90%; Fo 91 ± 3 mol%; signal 0.65 Forsterite + 0.35 glass",
        "Augite (clinopyroxene) 90%; was Diopside",
        "organic 90%: not a mineral: probably epoxy",
        "disordered carbon (carbon) 90%",
        "fractions of signal, not of volume",
    ):
        assert text in output
