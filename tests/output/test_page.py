from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.output.charts import Chart, Series, round_steps, svg
from gpuprof.output.page import Alert, Anchor, Details, Section, Table, render

TEXT = "\"><script>'& $x_$ 年"


def test_text_is_escaped_wherever_it_stands():
    chart = Chart(TEXT, TEXT, TEXT, [Series("all", "points", [1], [0], TEXT)], rows=[TEXT])
    blocks = [
        TEXT,
        Alert(TEXT),
        Details(TEXT, TEXT),
        Table(TEXT, [(TEXT, TEXT)], [[TEXT, Anchor(TEXT, TEXT)]]),
        chart,
    ]
    page = render(TEXT, [], [Section(TEXT, blocks)])
    assert "<script" not in page
    assert page.count("&gt;&lt;script&gt;") == 20


@pytest.mark.parametrize("kind", ["points", "line", "reference"])
@pytest.mark.parametrize("values", [[0.0], [170.0, 170.0], [1.0, np.nan, 3.0], [1e-9, 1e9]])
def test_awkward_values_still_draw(kind, values):
    drawing = svg(Chart("title", "x", "y", [Series("female", kind, values, values)]))
    assert ElementTree.fromstring(drawing).tag.endswith("svg")
    assert "nan" not in drawing


@given(st.floats(-1e6, 1e6, width=32), st.floats(0, 1e6, width=32))
def test_an_axis_spans_its_values_in_a_few_steps(low, width):
    steps, slack = round_steps(low, low + width), 1e-9 * (abs(low) + width)
    assert 2 <= len(steps) <= 11
    assert steps[0] - slack <= low <= low + width <= steps[-1] + slack
