import pytest

from abgate.reports.charts import Axis, band


def test_ticks_are_round_and_inside_the_axis_whichever_way_it_runs():
    assert Axis(130, 1020).ticks(5) == [200, 400, 600, 800, 1000]
    assert Axis(0.25, -0.12).ticks(4) == pytest.approx([-0.1, 0, 0.1, 0.2])


def test_a_band_keeps_zero_and_its_late_intervals_in_view_but_not_its_first():
    shape = band([(10, 0.5, -9, 9), (500, 0.3, 0.1, 0.5), (1000, 0.3, 0.2, 0.4)])
    assert all(0 < shape.y.fraction(value) < 1 for value in (0, 0.1, 0.5))
    assert shape.y.fraction(9) < 0
    assert [point.split(",")[0] for point in shape.line.split()] == ["0", "495", "1000"]


def test_a_single_point_with_no_spread_can_be_drawn():
    assert band([(100, 0, 0, 0)]).line.startswith("1000,")
