import inspect
import pickle

import attrs
import numpy as np
import pytest

import topiclens
from helpers import (
    LEXICON,
    TOPICS,
    BagOfWordsModel,
    generate_texts,
    get_word_weight,
    make_linear_model,
    write_file,
)
from reviews import STAFF, TEST, get_trained_classifier, mentions_staff, perturb_model
from topiclens import TopiclensError
from topiclens.components.kinds import SELECTABLE_KINDS
from topiclens.config.settings import Settings

TEXTS = generate_texts(300)
OLD = BagOfWordsModel.from_seed(0)
NEW = OLD.scale_weights(LEXICON["t2"], 3)


def compare_models(models=None, **options):
    options = {"topics": LEXICON, "attribution": "occlusion"} | options
    return topiclens.compare(TEXTS, models or {"old": OLD, "new": NEW}, **options)


def test_every_flag_is_a_named_parameter():
    flags = {*attrs.fields_dict(Settings), *(kind.key for kind in SELECTABLE_KINDS)}
    assert flags <= inspect.signature(topiclens.compare).parameters.keys()
    compare_only = flags - inspect.signature(topiclens.explain).parameters.keys()
    assert compare_only == {"fail_above", "min_effect", "causal_check"}
    with pytest.raises(TopiclensError, match="truth_column"):
        compare_models(truth_colum="y")


@pytest.mark.parametrize("text", ["Cold fries, rude staff.", "soup and/or fries", "配送 soup"])
def test_explain_accepts_a_single_text(text):
    local = topiclens.explain(text, make_linear_model(), topics=TOPICS).local(label="a")
    assert "".join(word for word, _ in local.words) == text.replace(" ", "")
    assert str(local).startswith(f"predict_scores gives a a score of {local.output:.4f}:")


@pytest.mark.parametrize("path", ["reviews", "my reviews.csv", "./my reviews", "here/my reviews"])
def test_missing_path_is_not_treated_as_a_text(path):
    write_file("here/other.txt", "")
    with pytest.raises(TopiclensError, match="reviews"):
        topiclens.explain(path, make_linear_model(), topics=TOPICS)


def test_result_members_have_short_reprs_and_accept_names_or_indices():
    result = compare_models(fail_above=0.02)
    (finding,) = result.find(model="new", label="1", topic="t2")
    assert result.find(1, 1, 2) == (finding,)
    assert result.find(topic="t3") == ()
    assert str(finding).startswith("new leans more on these words of “t2” than old does: t2w")
    assert len(repr(result.findings)) < 400
    assert repr(result.gate).startswith("Gate at 0.02: fail.")
    assert result.local(3, "new", "0").topics == result.local(3, 1, 0).topics
    with pytest.raises(TopiclensError, match="Unknown model '2'"):
        result.local(3, 2)


def test_plot_returns_a_figure():
    (axes,) = compare_models().plot(label="1", top=4).axes
    assert [tick.get_text() for tick in axes.get_yticklabels()][:1] == ["t2 *"]
    with pytest.raises(TopiclensError, match="no topics to plot"):
        compare_models(attribution="none").plot()


@pytest.mark.parametrize("options", [{"limit": 2}, {"limit": "all"}, {"attribution": "none"}])
def test_side_by_side_accepts_any_row(options):
    result = compare_models(**options)
    for row in (7, 200):
        explanation = result.side_by_side(row, label="1")
        assert explanation.words == TEXTS[row].split()
        for name, model in (("old", OLD), ("new", NEW)):
            np.testing.assert_allclose(
                explanation.values[name], [model.weights[word] for word in explanation.words]
            )
        assert f"{explanation.values['new'][0]:+.3f}  {explanation.words[0]}" in str(explanation)
    with pytest.raises(TopiclensError, match="no text in row 300"):
        result.side_by_side(300)


def test_side_by_side_raises_when_a_model_is_unavailable_or_changed():
    model = BagOfWordsModel(dict(NEW.weights))
    result = compare_models({"old": OLD, "new": model}, attribution="none")
    with pytest.raises(TopiclensError, match="has no models to ask"):
        pickle.loads(pickle.dumps(result)).side_by_side(1)
    model.weights["not"] = 9
    with pytest.raises(TopiclensError, match="new or the data has changed"):
        result.side_by_side(1)


def test_side_by_side_html_escapes_the_text():
    result = topiclens.explain(["soup <script> <b"], make_linear_model(), topics=TOPICS)
    markup = result.side_by_side(0, "a")._repr_html_()
    assert "<script>" not in markup
    assert f'title="{get_word_weight("soup", "a"):+.3f}">soup<' in markup


def test_finding_examples_are_attributed_but_excluded_from_statistics():
    models = {
        "old": get_trained_classifier(0),
        "new": perturb_model(get_trained_classifier(1), mentions_staff),
    }
    options = {"topics": {"staff": STAFF}, "attribution": "occlusion", "limit": 150, "out": "out"}
    result = topiclens.compare(TEST, models, **options)
    unsampled_rows = set(result.findings[0].texts) - set(result.rows.tolist())
    assert unsampled_rows
    loaded = topiclens.load_result("out/result.json")
    for row in unsampled_rows:
        explanation = loaded.side_by_side(row)
        assert explanation.words[abs(explanation.values["new"]).argmax()] in STAFF
    accuracy_result = topiclens.compare(TEST, models, **options, detector=["accuracy"])
    np.testing.assert_array_equal(result.importances.share, accuracy_result.importances.share)
