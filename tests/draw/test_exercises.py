"""`blank=` leaves out the answers, and nothing else."""

import re

import pytest

import minigrad as mg
from minigrad import nn
from tests.draw.graphs import GRAPHS, course_rnn
from tests.draw.reading import texts, with_role

VALUES = ["0.462", "0.354", "0.654", "0.145", "0.209", "0.0597", "0.4132"]
GRADS = ["−1.1", "−0.804", "−0.346", "−0.563", "−0.866", "−0.325", "−0.0699", "−0.395", "0.700", "0.457"]


def written(drawing):
    return {word for text in re.findall(r">([^<>]+)<", drawing.source) for word in text.split()}


def places(drawing):
    """Of the shapes, the values' arrows and the picture's corners."""
    shapes = re.findall(r'\[id=n\d+ pos="[^"]*" width=\S+ height=\S+', drawing.source)
    return shapes, re.findall(r'\[id=e\d+ pos="[^"]*"', drawing.source), drawing.graph.graph_attr["bb"]


@pytest.mark.parametrize(
    ("blank", "told"), [(None, VALUES + GRADS), ("values", GRADS), ("grads", VALUES), ("both", [])]
)
def test_only_the_answers_that_are_asked_for_are_left_out(blank, told):
    drawing = mg.draw(course_rnn(), jacobians=True, blank=blank)
    assert written(drawing).intersection(VALUES + GRADS) == set(told)
    for frame in drawing.frames():
        assert written(frame).intersection(VALUES + GRADS) <= set(told)


def test_given_numbers_stay_and_each_answer_gets_a_box():
    drawing = mg.draw(course_rnn(), blank="values")
    assert [mark.lines for mark in with_role(drawing, "input")] == [["x₁", "1"], ["x₂", "0"], ["x₃", "1"]]
    assert [mark.lines for mark in with_role(drawing, "state")] == [["h₀", "0"]]
    assert drawing.source.count('BGCOLOR="white"') == len(VALUES)
    assert {"0.5", "0.8"} <= set(texts(mg.draw(course_rnn(), detail="op", blank="both")))


def test_no_arrow_bar_or_legend_tells_a_gradient():
    drawing = mg.draw(course_rnn(), blank="grads")
    assert len(set(re.findall(r'class="(?:grad|head)".* color="(#\w+)"', drawing.source))) == 1
    assert len(set(re.findall(r'class="grad".*penwidth=([\d.]+)', drawing.source))) == 2  # arrows and halos
    assert all(mark.height < 2 for mark in with_role(drawing, "bar"))  # the axes
    assert "legend" not in drawing.source


def test_a_gradient_of_zero_looks_like_any_other():
    w = mg.tensor(0.5, requires_grad=True)
    zero, other = (mg.draw(mg.relu(w * x), blank="grads").source for x in (-1.0, 1.0))
    assert zero.count('class="grad"') == other.count('class="grad"') == 2


@pytest.mark.parametrize("name", list(GRAPHS)[::2])
def test_an_exercise_has_the_layout_of_its_key_and_none_of_its_computed_numbers(name):
    root = GRAPHS[name]()
    key = mg.draw(root, values=True)
    exercise = mg.draw(root, values=True, blank="both" if key._picture.layout.diagram.has_grads else "values")
    assert places(exercise) == places(key)
    for mark in with_role(exercise, "cell", "reverse", "gate", "loss"):
        assert not re.search(r"\d\.\d", " ".join(mark.lines).replace("0.5·", ""))


def test_what_cannot_be_blank_is_refused(tmp_path):
    loss = course_rnn()
    with pytest.raises(ValueError, match="page shows every number"):
        mg.draw(loss, blank="both").save(tmp_path / "exercise.html")
    for options in ({"blank": True}, {"blank": "both", "rolled": True}, {"blank": "grads", "grads": False}):
        with pytest.raises(ValueError, match="blank"):
            mg.draw(loss, **options)

    rnn = nn.RNN(2, 3)
    next(rnn.parameters()).register_hook(lambda grad: 2 * grad)
    loss = rnn(mg.randn(2, 1, 2))[0].sum()
    loss.backward()
    with pytest.raises(ValueError, match="hooks"):
        mg.draw(loss, blank="grads")
