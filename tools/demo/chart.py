"""Usage: chart.py FILE.xlsx COLUMN CHART.png. Draws the revenue by a column. Runs in the box."""

import sys
from collections import defaultdict

import matplotlib.pyplot as plt
from openpyxl import load_workbook

source, column, picture = sys.argv[1:]
names, *rows = load_workbook(source).active.values
totals: dict[str, float] = defaultdict(float)
for row in rows:
    totals[row[names.index(column)]] += row[names.index("revenue")]

plt.bar_label(plt.bar(list(totals), list(totals.values())), fmt="%.0f")
plt.title(f"Revenue by {column}")
plt.savefig(picture)

best = max(totals, key=totals.__getitem__)
print(f"Here is the revenue by {column}. **{best}** leads, with {totals[best]:,.2f}.")
