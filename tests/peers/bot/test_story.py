"""What `tools/dev demo bot` shows, on the real Synapse."""

import pytest

from tests.support.chart_story import tell


@pytest.mark.on("matrix")
@pytest.mark.parametrize("operator", ["cubby", "ordinary_cubby"])
def test_from_init_to_a_chart_of_a_spreadsheet_and_a_change(request, operator, world):
    said = tell(request.getfixturevalue(operator), world)
    (first, by_region), (second, by_month) = [rest for who, *rest in said if who == "bot"]
    assert "North" in first and "leads, with 1,788.00." in first
    assert "2025-03" in second and "leads, with 2,097.30." in second
    assert by_region.data != by_month.data
    for chart in (by_region, by_month):
        assert chart.picture and chart.data.startswith(b"\x89PNG") and b"IEND" in chart.data[-12:]
