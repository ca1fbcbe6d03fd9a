"""Findings from word values, on linear models with known differences."""

import zlib

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import topiclens
from helpers import LEXICON, BagOfWordsModel, generate_texts, write_bag_of_words_project, write_file
from topiclens import TopiclensError

TEXTS = generate_texts(400)
BASE_MODEL = BagOfWordsModel.from_seed(0)
DETECTORS = ["accuracy", "weight", "shortcuts", "causal"]


def compare_models(new, old=BASE_MODEL, texts=TEXTS, **options):
    options = {"topics": LEXICON, "attribution": "occlusion", "detector": DETECTORS} | options
    return topiclens.compare(texts, {"new": new, "old": old}, **options)


def get_finding_topics(result):
    return result.table("findings").topic.tolist()


def add_noise(model, salt):
    """Return `model` with added noise that is a function of the text and `salt`."""

    def score_texts(texts):
        noise = [zlib.crc32(f"{salt}{text}".encode()) / 2**32 for text in texts]
        return model(texts) + 0.3 * np.outer(noise, [-1, 1])

    return score_texts


@pytest.mark.parametrize("weighting", ["mean", "sum", "additive"])
class TestUnderEachWeighting:
    def test_shortcut_is_the_only_finding(self, weighting):
        result = compare_models(BASE_MODEL.scale_weights(LEXICON["t2"], 2), weighting=weighting)
        assert (result.differences.q[0, 1] < 0.05).sum() > 4  # normalisation shifts the others
        (row,) = result.table("findings").itertuples()
        assert (row.topic, row.leans) == ("t2", "new")
        assert set(row.words.split()) < set(LEXICON["t2"])
        assert all(" t2w" in " " + TEXTS[int(text)] for text in row.texts.split())

    def test_scaling_and_rounding_produce_no_finding(self, weighting):
        for equivalent_model in (
            BASE_MODEL.scale_weights(BASE_MODEL.weights, 3),
            lambda texts: BASE_MODEL(texts).astype(np.float16),
        ):
            result = compare_models(equivalent_model, weighting=weighting, fail_above=0.01)
            assert result.gate.verdict == "pass"
            assert not result.findings
            assert not result.table("word_differences").finding.any()

    def test_equally_noisy_copies_produce_no_finding(self, weighting):
        result = compare_models(
            add_noise(BASE_MODEL, "one"), add_noise(BASE_MODEL, "another"), weighting=weighting
        )
        assert not result.findings
        assert 0.4 < result.differences.distance[0, 1] / result.differences.noise[0, 1] < 2.5


def test_single_upweighted_word_is_the_only_finding():
    result = compare_models(
        BASE_MODEL.scale_weights(["not"], 3), weighting="sum", detector="shortcuts"
    )
    assert [(finding.words, finding.leans) for finding in result.findings] == [(("not",), "new")]
    words = result.table("word_differences")
    assert set(words.word[words.finding]) == {"not"}


def test_topic_ranks_before_larger_difference_in_unassigned_words():
    topics = {name: words for name, words in LEXICON.items() if name not in ("t0", "t1")}
    new = BASE_MODEL.scale_weights(LEXICON["t0"] + LEXICON["t1"], 4).scale_weights(LEXICON["t2"], 3)
    first, second = compare_models(new, topics=topics, detector="weight").findings
    assert first.sentence.startswith("new leans more on “t2”")
    assert second.sentence.startswith("new leans more on the words that are in no topic")
    assert second.effect > first.effect


def test_difference_only_on_fragments_produces_no_finding():
    def score_with_fragment_fault(texts):
        is_affected = [len(text.split()) < 6 and "not" in text.split() for text in texts]
        return BASE_MODEL(texts) + np.outer(is_affected, [-9, 9])

    result = compare_models(
        score_with_fragment_fault, attribution="partition", limit=200, detector="shortcuts"
    )
    assert result.table("words").query("word == 'not'").importance.std() > 0.5
    assert not result.findings


def test_word_value_findings_are_gated_only_with_fail_above_option():
    options = {"fail_above": 0.9, "new": BASE_MODEL.scale_weights(LEXICON["t2"], 3)}
    assert compare_models(**options).gate.verdict == "pass"
    for name in ("weight", "shortcuts"):
        assert compare_models(**options, set={f"{name}.fail_above": 0.01}).gate.verdict == "fail"
    with pytest.raises(TopiclensError, match="needs a gate"):
        compare_models(BASE_MODEL, set={"weight.fail_above": 0.01})


def test_sign_reversal_is_detected_at_distance_zero():
    result = compare_models(BASE_MODEL.scale_weights(LEXICON["t1"], -1), fail_above=0.02)
    assert result.differences.distance.max() < 1e-9
    assert result.table("findings")[["topic", "leans"]].values.tolist() == [["t1", "(shortcut)"]]
    assert result.gate.verdict == "fail"
    is_changed = BASE_MODEL(TEXTS).argmax(1) != BASE_MODEL.scale_weights(LEXICON["t1"], -1)(
        TEXTS
    ).argmax(1)
    assert result.table("distances").disagreement[0] == pytest.approx(is_changed.mean())
    assert result.table("distances").disagrees.all()


def test_sign_reversal_is_detected_when_word_values_cancel():
    balanced = BagOfWordsModel(
        BASE_MODEL.weights | {word: (-1.0) ** index for index, word in enumerate(LEXICON["t1"])}
    )
    table = compare_models(balanced.scale_weights(LEXICON["t1"], -1), balanced).table("differences")
    row = table.query("label == '1' and topic == 't1'").iloc[0]
    assert (abs(row.signed_difference) < 0.4, row.opposed, row.reason) == (True, 1, "shortcut")


def test_retrains_suppress_seed_noise_but_not_real_fault():
    def simulate_retrain(seed):
        rng = np.random.default_rng(seed)
        factors = {
            word: factor
            for words in LEXICON.values()
            for factor in [rng.lognormal(0, 0.3)]
            for word in words
        }
        return BagOfWordsModel(
            {word: weight * factors.get(word, 1) for word, weight in BASE_MODEL.weights.items()}
        )

    first, second, *retrains = map(simulate_retrain, range(6))
    without_retrains = compare_models(first, second)
    assert without_retrains.findings
    assert {finding.detector for finding in without_retrains.findings} == {"weight"}
    retrain = {"old": retrains[:2], "new": retrains[2:]}
    assert not compare_models(first, second, retrain=retrain).findings
    faulty = compare_models(
        first.scale_weights(LEXICON["t3"], 20), second, retrain={"old": retrains}
    )
    assert get_finding_topics(faulty) == ["t3"]
    assert faulty.differences.retrain_distance[0, 1] > faulty.differences.noise[0, 1]


def test_direction_and_lift_follow_their_definitions():
    table = compare_models(BASE_MODEL.scale_weights(LEXICON["t0"], 3), weighting="sum").table(
        "topics"
    )
    row = table.query("model == 'old' and label == '1' and topic == 't0'").iloc[0]
    words = " ".join(TEXTS).split()
    values = np.array([BASE_MODEL.weights[word] for word in words])
    topic_values = values[np.isin(words, LEXICON["t0"])]
    assert row.direction == pytest.approx(topic_values.sum() / abs(topic_values).sum())
    assert row.lift == pytest.approx(abs(topic_values).mean() / abs(values).mean())


def test_insufficient_data_is_flagged_thin_and_produces_no_finding():
    topics = LEXICON | {"rare": ["unicorn"], "narrow": ["not"]}
    old = BagOfWordsModel(BASE_MODEL.weights | {"unicorn": 1.0})
    result = compare_models(
        old.scale_weights(["unicorn"], 50), old, [*TEXTS, "a unicorn"], topics=topics
    )
    table = result.table("differences")
    assert set(table.topic[table.thin]) == {"rare", "narrow", "(other)"}
    assert not result.findings
    small_sample = compare_models(
        BASE_MODEL.scale_weights(LEXICON["t2"], 9),
        texts=TEXTS[:12],
        fail_above=1.5,
        set={"weight.fail_above": 1.5},
    )
    assert (
        small_sample.sections[0].thin_labels.all(),
        small_sample.findings,
        small_sample.gate.verdict,
    ) == (
        True,
        (),
        "inconclusive",
    )


def test_clustered_texts_are_resampled_as_one_unit():
    model = BASE_MODEL.scale_weights(LEXICON["t2"], 1.5)
    respaced = [
        text.replace(" ", " " * space_count) for space_count in range(1, 6) for text in TEXTS[:60]
    ]
    copies = pd.DataFrame({"text": respaced, "original": [*range(60)] * 5})
    deduplicated, clustered, naive = (
        compare_models(model, texts=texts, weighting="sum", **options).differences
        for texts, options in (
            (TEXTS[:60], {}),
            (copies, {"cluster_column": "original"}),
            (copies, {}),
        )
    )
    np.testing.assert_allclose(clustered.high, deduplicated.high)
    assert (naive.high - naive.low).sum() < 0.6 * (deduplicated.high - deduplicated.low).sum()


def test_groups_have_separate_results_and_one_false_discovery_correction():
    frame = pd.DataFrame({"text": TEXTS, "age": ["young"] * 290 + ["old"] * 110})
    model = BASE_MODEL.scale_weights(LEXICON["t2"], 1.3)
    table = compare_models(model, texts=frame, group_column="age", weighting="sum").table(
        "differences"
    )
    expected = compare_models(model, texts=TEXTS[:290], weighting="sum").table("differences")
    np.testing.assert_allclose(
        table.difference[table.group == "young"], expected.difference, atol=1e-12
    )
    tested = table[table.label == "1"]
    assert set(tested.group) == {"(all)", "young", "old"}
    np.testing.assert_allclose(tested.q, stats.false_discovery_control(tested.p))


def test_groups_are_scored_at_equal_size():
    """Under `mean`, an open-vocabulary topic grows with the sample size; a closed one does not."""
    texts = [f"w{index} common" for index in range(440)]
    frame = pd.DataFrame({"text": texts, "group": ["a"] * 400 + ["b"] * 40})
    topics = {"open": ["w*"], "closed": ["common"]}
    result = topiclens.explain(
        frame,
        lambda batch: [len(text.split()) for text in batch],
        topics=topics,
        group_column="group",
    )
    importances = result.table("topics").query("topic == 'closed'").set_index("group").importance
    assert importances.to_dict() == pytest.approx({"(all)": 1 / 441, "a": 1 / 41, "b": 1 / 41})
    with pytest.raises(TopiclensError, match="440 groups"):
        topiclens.explain(frame, BASE_MODEL, topics=topics, group_column="text")


def test_three_models_have_distance_for_each_pair(capsys):
    models = {"a": BASE_MODEL, "b": BASE_MODEL.scale_weights(LEXICON["t0"], 2), "c": BASE_MODEL}
    result = topiclens.compare(
        TEXTS, models, topics=LEXICON, attribution="occlusion", report="terminal"
    )
    ab, ac, bc = result.table("distances").query("label == '1'").distance
    assert (ac, ab) == (0, pytest.approx(bc))
    assert f"The models put {ab / 2:.1%} of their weight" in capsys.readouterr().out


@pytest.mark.parametrize("factor", [3, 1 / 3, -1])
def test_causal_check_confirms_real_difference(factor):
    (check,) = compare_models(
        BASE_MODEL.scale_weights(LEXICON["t2"], factor), causal_check=5
    ).checks
    assert check.is_confirmed
    assert check.topic_moves[0] == pytest.approx(factor * check.topic_moves[1])


def test_causal_check_rejects_attribution_artifact():
    @attrs.frozen(kw_only=True)
    class BiasedAttribution:
        traits = topiclens.Traits()

        def attribute(self, model, items):
            for index, item in enumerate(items):
                sizes = [1 + 3 * (model.name == "new" and "t2" in word) for word in item.text.words]
                yield index, topiclens.Explanation(np.outer(sizes, [-1, 1]), [0, 0], [0, 0])

    (check,) = compare_models(BASE_MODEL, attribution=BiasedAttribution(), causal_check=1).checks
    assert not check.is_confirmed


@pytest.mark.parametrize("truth", [{"truth_column": "truth"}, {}])
def test_balanced_sample_has_equal_label_counts(truth):
    is_rare = np.arange(400) % 20 == 0
    frame = pd.DataFrame(
        {"text": np.where(is_rare, "t0w0 x", "t1w0 x"), "truth": is_rare.astype(int)}
    )
    model = BagOfWordsModel({"t0w0": 1.0, "t1w0": -1.0})
    result = topiclens.explain(frame, model, topics=LEXICON, balance=True, limit=30, **truth)
    assert is_rare[result.rows].sum() == 15
    assert is_rare[result.rows[:10]].sum() == 5


def test_accuracy_requires_truth_labels_mapped_to_model_labels():
    predictions = BASE_MODEL(TEXTS).argmax(axis=1)
    truth = np.where(np.arange(400) < 100, 1 - predictions, predictions).astype(object)
    truth[-1] = None
    frame = pd.DataFrame({"text": TEXTS, "y": truth})
    options = {"texts": frame, "truth_column": "y", "set": {"model.labels": ["bad", "good"]}}
    with pytest.raises(TopiclensError, match="--truth-label"):
        compare_models(BASE_MODEL, **options)
    result = compare_models(BASE_MODEL, truth_label={"0": "bad", "1": "GOOD"}, **options)
    assert result.accuracy(0) == pytest.approx(299 / 399)


def test_gate_exit_codes_for_pass_fail_inconclusive_and_error(cli):
    command = ["compare", *write_bag_of_words_project(TEXTS), "--out", "out"]
    assert cli(*command)[0] == 0
    row = pd.read_csv("out/metrics.csv").query("metric == 'changed'").iloc[0]
    outcomes = [
        cli(*command, "--fail-above", threshold) for threshold in (0.9, row.low / 2, row.value, -1)
    ]
    assert [status for status, _, _ in outcomes] == [0, 1, 3, 2]
    assert "inconclusive" in outcomes[2][1]


def test_retrains_are_recorded_in_run_file_and_rerun(cli):
    cli(
        "compare",
        *write_bag_of_words_project(TEXTS),
        "--retrain",
        "old=bags.py:again",
        "--set",
        "old.version=1",
        "--out",
        "a",
    )
    result = topiclens.run("a/run.toml", out="b")
    assert [model.retrains for model in result.models] == [0, 1]
    assert result.run["retrain"][0]["version"] == "1"
    assert (
        "model to retrain"
        in cli("compare", *write_bag_of_words_project(TEXTS), "--retrain", "bags.py:again")[2]
    )


def test_grid_reports_findings_common_to_all_combinations(cli):
    write_bag_of_words_project(TEXTS)
    write_file(
        "halves.toml",
        f"early = {LEXICON['t2'] + LEXICON['t0']}\na = {LEXICON['t1']}\nb = {LEXICON['t3']}\nc = "
        f"{LEXICON['t4']}",
    )
    write_file(
        "grid.toml",
        'corpus = "texts.txt"\nmodel = ["bags.py:new", "bags.py:old"]\nreport = ["csv"]\n'
        'attribution = ["occlusion", "partition"]\ntopics = ["lexicon.toml", "halves.toml"]\n'
        'weighting = ["mean", "sum"]\nlimit = 150\n'
        'detector = "weight"\n[set]\npartition.budget = 20',
    )
    status, output, _ = cli("run", "grid.toml", "--out", "out")
    assert (status, "hold under all 8 choices: 2" in output) == (0, True)
    table = pd.read_csv("out/grid.csv")
    assert set(table.topic[table.holds]) == {"t2", "early"}
    assert topiclens.run("out/partition+lexicon-2+sum/run.toml").run["attribution"]["budget"] == 20
    with pytest.raises(TopiclensError, match="run_grid"):
        topiclens.run("grid.toml")


def test_grid_flags_finding_missed_by_one_weighting():
    old = BagOfWordsModel(BASE_MODEL.weights | {"not": 0.1})
    grid = topiclens.grid(
        TEXTS,
        [old.scale_weights(["not"], 4), old],
        topics=LEXICON,
        attribution="occlusion",
        weighting=["mean", "sum"],
        detector="weight",
    )
    assert grid.table[["topic", "found", "holds", "missed_by"]].values.tolist() == [
        ["(other)", 1, False, "occlusion+lexicon+mean"]
    ]
