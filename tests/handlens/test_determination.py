from collections import Counter

import numpy as np
import pytest
from PIL import Image

import handlens
from handlens import Candidate, HandlensError, determine_specimen
from handlens.determination import OBSERVATIONS, SpecimenEvidence, compute_determination, get_family, load_catalog
from handlens.determination.catalog import SHIPPED_FILE
from handlens.determination.diagnostics import find_diagnostic_tests
from handlens.specimens import read_specimen_evidence
from handlens_bench.simulate import format_csv, simulate_spectrum
from support import read_csv_rows

TEXTBOOK_CASES = {
    "marble": "kind=rock fabric=crystalline acid=strong hardness=medium",
    "dolostone": "kind=rock grain=fine acid=powder hardness=medium shade=light",
    "chalk": "kind=rock acid=strong hardness=soft shade=light grain=fine",
    "granite": "kind=rock grain=coarse fabric=crystalline shade=light hardness=hard",
    "gabbro": "kind=rock grain=coarse fabric=crystalline shade=dark heft=heavy",
    "basalt": "kind=rock grain=fine fabric=massive shade=dark hardness=hard",
    "obsidian": "kind=rock grain=glassy shade=dark lustre=glassy",
    "pumice": "kind=rock fabric=porous shade=light heft=light acid=none",
    "sandstone": "kind=rock grain=medium fabric=clastic",
    "breccia": "grain=very-coarse fabric=clastic clasts=angular",
    "gneiss": "kind=rock grain=coarse fabric=banded hardness=hard",
    "coal": "kind=rock shade=dark streak=black heft=light",
    "calcite": "kind=mineral acid=strong cleavage=three",
    "quartz": "kind=mineral hardness=hard cleavage=none lustre=glassy shade=light",
    "magnetite": "magnetic=yes streak=black lustre=metallic",
    "hematite": "kind=mineral streak=red lustre=metallic",
    "galena": "lustre=metallic cleavage=three heft=heavy streak=grey",
    "pyrite": "lustre=metallic hardness=hard streak=black magnetic=no",
    "biotite": "kind=mineral shade=dark cleavage=one lustre=pearly",
    "barite": "kind=mineral shade=light heft=heavy hardness=medium acid=none cleavage=three",
    "azurite": "streak=blue acid=strong",
}


def parse_observations(text):
    return dict(assignment.split("=") for assignment in text.split())


def determine(text="", photo=None, minerals=(), **options):
    return compute_determination(SpecimenEvidence(photo or {}, minerals), parse_observations(text), **options)


def get_labels(result):
    return [candidate.label for candidate in result.candidates]


def write_knowledge(directory, text):
    (directory / "mine.toml").write_text(text, encoding="utf-8")
    return directory / "mine.toml"


def test_catalog_has_enough_complete_entries():
    catalog = load_catalog()
    counts = Counter(entry.kind for entry in catalog.entries)
    assert counts["rock"] >= 60
    assert counts["mineral"] >= 100
    assert all(entry.family and entry.properties["look"] for entry in catalog.entries)
    assert catalog.family_rows.keys().isdisjoint(entry.label for entry in catalog.entries)
    assert all(catalog.find_entry(name) is entry for entry in catalog.entries for name in entry.names)
    for probabilities in catalog.probabilities.values():
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_shipped_knowledge_passes_validation_of_user_files(tmp_path):
    text = SHIPPED_FILE.read_text(encoding="utf-8")
    catalog = load_catalog(write_knowledge(tmp_path, text[text.index("[defaults.rock]") :]))
    assert len(catalog.entries) == len(load_catalog().entries)


@pytest.mark.parametrize("name", ["specimens", "specimens-more"])
def test_catalog_has_every_label_of_real_data(name, data_dir):
    labels = {row["label"] for row in read_csv_rows(data_dir / name / "labels.csv")}
    assert labels <= {entry.label for entry in load_catalog().entries}


@pytest.mark.parametrize(
    ("label", "expected"),
    [("shale", "mudrock"), ("Rock Salt", "evaporite"), ("Phlogopite", "mica"), ("Andesine", "feldspar"), ("x", None)],
)
def test_get_family(label, expected):
    assert get_family(label) == expected


@pytest.mark.parametrize("label", TEXTBOOK_CASES)
def test_textbook_observations_rank_expected_label_first(label):
    assert determine_specimen((), parse_observations(TEXTBOOK_CASES[label])).candidates[0].label == label


def test_acid_or_hardness_separates_marble_from_quartzite():
    photo = {"quartzite": 0.6, "marble": 0.4}
    assert determine(photo=photo).next_observation in ("acid", "hardness")
    result = determine("acid=strong kind=rock", photo)
    marble, quartzite = result.candidates[:2]
    assert (result.label, result.family.label) == ("marble", "massive metamorphic rock")
    assert (marble.support, marble.contradictions) == (["acid", "kind"], [])
    assert (quartzite.label, quartzite.support, quartzite.contradictions) == ("quartzite", ["kind"], ["acid"])
    assert determine("acid=none", photo).label == "quartzite"


def test_any_one_wrong_answer_keeps_truth_among_first_five():
    answers = "kind=mineral acid=strong cleavage=three hardness=medium lustre=glassy shade=light streak=white"
    for key in parse_observations(answers):
        for value in OBSERVATIONS[key].values:
            assert "calcite" in get_labels(determine(f"{answers} {key}={value}"))[:5], (key, value)


def test_class_without_training_photos_overcomes_confident_photo():
    answers = "kind=mineral acid=strong cleavage=three hardness=medium"
    assert determine(answers, {"quartz": 0.98, "gypsum": 0.02}).label == "calcite"


def test_photo_favours_its_family_and_keeps_probabilities_normalized():
    result = determine(photo={"muscovite": 0.5, "unknown": 0.1}, candidate_count=1000)
    probabilities = {candidate.label: candidate.probability for candidate in result.candidates}
    assert sum(probabilities.values()) == pytest.approx(1, abs=0.005)
    assert probabilities["biotite"] > 2 * probabilities["pyrite"] > 0
    assert (result.label, result.probability, "unknown" in probabilities) == ("unknown", None, False)


def test_class_missing_from_catalog_stays_candidate():
    result = determine("acid=none", {"Brown stripe": 0.9, "marble": 0.1})
    assert result.label == "Brown stripe"
    assert "Brown stripe" in result.reasons[0]


def test_skip_is_no_evidence_and_each_key_is_asked_once():
    answers, expected = {}, determine().candidates
    while key := (result := determine_specimen((), answers)).next_observation:
        assert key not in answers
        assert (result.candidates, result.instructions) == (expected, OBSERVATIONS[key].instructions)
        answers[key] = "skip"
    assert all(OBSERVATIONS[key].is_standard for key in list(answers)[:6])


def test_settled_result_has_no_next_observation():
    result = determine("streak=green acid=strong fabric=banded", {"malachite": 0.9})
    assert (result.label, result.next_observation, result.instructions) == ("malachite", None, None)


def test_observations_accept_common_spellings():
    typed = {" Luster": "Vitreous", "COLOR": "Gray ", "grain": "Very  coarse", "magnetic": False, "cleavage": 2}
    expected = {"lustre": "glassy", "colour": "grey", "grain": "very-coarse", "magnetic": "no", "cleavage": "two"}
    assert determine_specimen((), typed).observations == expected


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        ({"acid": "lots"}, "none, powder, strong, skip"),
        ({"smell": "none"}, "kind, grain, fabric"),
        ({"color": "red", "colour": "blue"}, "colour is given twice"),
    ],
)
def test_invalid_observation_raises(observations, message):
    with pytest.raises(HandlensError, match=message):
        determine_specimen((), observations)


@pytest.mark.parametrize(
    ("minerals", "observations", "expected"),
    [
        ("quartz, K-feldspar, biotite", "", "granite"),
        ("quartz, K-feldspar, biotite", "fabric=banded", "gneiss"),
        ("plagioclase, augite", "grain=coarse", "gabbro"),
        ("almandine", "", "garnet"),
        ("garnet", "kind=rock fabric=foliated", "schist"),
        ("calcite", "kind=rock fabric=crystalline", "marble"),
        ("baryte", "", "barite"),
        ("crocoite", "", "crocoite"),
        ("quartz," * 5000, "kind=rock grain=medium fabric=crystalline", "quartzite"),
    ],
    ids=lambda text: text[:30],
)
def test_minerals_are_evidence(minerals, observations, expected):
    best = determine_specimen((), parse_observations(observations), minerals=minerals).candidates[0]
    assert (best.label, "minerals" in best.support) == (expected, True)


def test_unidentified_points_are_no_evidence():
    assert determine(minerals=["unknown"]).candidates == determine().candidates


def test_raman_points_are_evidence(example, tmp_path, rng):
    assert determine_specimen(example, {"grain": "coarse"}).candidates[0].label == "granite"
    (tmp_path / "point.csv").write_text(format_csv([simulate_spectrum("Quartz", rng)]))
    assert determine_specimen(tmp_path / "point.csv", {"kind": "mineral"}).candidates[0].label == "quartz"


def test_blank_photo_and_missing_file_are_no_evidence(tmp_path):
    Image.new("RGB", (300, 300), "grey").save(tmp_path / "blank.png")
    result = determine_specimen([tmp_path / "blank.png", tmp_path / "absent.jpg"])
    assert result.candidates == determine().candidates
    assert "blank.png not used: the picture is blank" in result.reasons[0]
    assert [failure.file for failure in result.failures] == [str(tmp_path / "absent.jpg")]


def test_photos_are_fused_rather_than_multiplied(data_dir):
    files = sorted((data_dir / "specimens" / "malachite").iterdir())[:2]
    (fused,) = handlens.identify(files, fuse=True, model="specimen-large")
    assert fused.probabilities["malachite"] > 0.5
    assert read_specimen_evidence(files).photo_probabilities == pytest.approx(fused.probabilities, abs=1e-3)
    single, repeated = (determine_specimen(files[:1] * count).candidates[0] for count in (1, 3))
    assert repeated.probability == pytest.approx(single.probability, abs=0.002)


def test_another_runtime_gets_the_model_that_has_its_file(data_dir):
    pytest.importorskip("onnxruntime")
    file = sorted((data_dir / "specimens" / "malachite").iterdir())[1]
    (expected,) = handlens.identify(file, model="specimen", runtime="onnx")
    assert read_specimen_evidence(file, runtime="onnx").photo_probabilities == expected.probabilities != {}
    with pytest.raises(HandlensError, match="has no file for the runtime 'onnx'; choose from litert"):
        read_specimen_evidence(file, model="specimen-large", runtime="onnx")


def test_user_file_adds_and_overrides_entries(tmp_path):
    text = """
        [minerals.scheelite]
        family = "sulfate or fluoride"
        abundance = 20
        hardness = [4.5, 5]
        heft = 6
        Luster = "glassy: 80%, Dull 20%"
        [rocks.Quartzite]
        acid = "strong"
        """
    knowledge = write_knowledge(tmp_path, text)
    answers = {"heft": "heavy", "shade": "light", "hardness": "medium"}
    assert determine_specimen((), answers, knowledge=knowledge).candidates[0].label == "scheelite"
    assert determine_specimen(minerals="scheelite", knowledge=knowledge).label == "scheelite"
    best = determine("acid=strong hardness=hard", catalog=load_catalog(knowledge)).candidates[0]
    assert (best.label, best.support) == ("quartzite", ["acid", "hardness"])
    assert load_catalog().find_entry("scheelite") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[scheelite]", r"must be under \[rocks.NAME\]"),
        ("[rocks\n", "not UTF-8 TOML"),
        ("[rocks]\nx = 1", "expected a table"),
        ('[rocks.x]\nacid = "fizzy"', r"\[rocks.x\]: acid can't be 'fizzy'; choose from none"),
        ('[rocks.x]\nacid = "none 0"', "weight above 0"),
        ('[rocks.x]\nacid = "none -1"', "acid can't be"),
        ("[rocks.x]\nacid = 3", "must be weights"),
        ("[rocks.x]\nhardness = nan", "Mohs hardness"),
        ("[rocks.x]\nhardness = 65", "from 1 to 10"),
        ("[rocks.x]\nheft = 2700", "g/cm³"),
        ('[rocks.x]\nsmell = "none"', "no observation 'smell'"),
        ("[rocks.x]\nabundance = 0", "abundance must be"),
        ('[rocks.x]\naliases = "y"', "must be a list"),
        ('[rocks.x]\nfamily = "mudrocks"', "did you mean mudrock"),
        ('[rocks.x]\nrock_types = ["granit"]', "did you mean granite"),
        ("[minerals.Marble]", r"already under \[rocks\]"),
    ],
)
def test_invalid_user_file_names_cause(text, message, tmp_path):
    with pytest.raises(HandlensError, match=message):
        load_catalog(write_knowledge(tmp_path, text))


def find_tests(*labels, **options):
    return dict(find_diagnostic_tests([Candidate(label, 0.3) for label in labels], **options))


def test_diagnostic_tests_include_only_those_that_distinguish_labels():
    assert list(find_tests("Calcite", "Dolomite")) == ["Acid", "Under the hand lens"]
    assert find_tests("marble", "quartzite")["Hardness"]["marble"] == "medium (a knife scratches it)"
    assert "about 90°" in find_tests("Augite", "Pargasite")["Under the hand lens"]["Augite"]
    assert list(find_tests("quartz", "feldspar", is_thin_section=True)) == ["Under the microscope"]
    assert find_tests("AMdst", "quartz") == find_tests("AMdst", "Bst") == {}


def test_every_pair_of_entries_differs_under_hand_lens():
    looks = [entry.properties["look"] for entry in load_catalog().entries]
    assert len(set(looks)) == len(looks)


def test_entries_that_the_model_lacks_keep_their_abundance():
    rocks = [entry.label for entry in load_catalog().entries if entry.kind == "rock"]
    evidence = SpecimenEvidence(dict.fromkeys(rocks, 1 / len(rocks)))
    with_photo, without_photo = (
        {each.label: each.probability for each in compute_determination(given, {}, candidate_count=999).candidates}
        for given in (evidence, SpecimenEvidence())
    )
    assert with_photo["calcite"] > 0.8 * without_photo["calcite"]
