"""Skills for tests, written into a folder."""

from pathlib import Path

EXPENSE_REPORT = {
    "SKILL.md": """---
name: expense-report
description: Fills the company's expense form. Use when: somebody wants receipts paid back.
---
Run scripts/fill.py with the receipts' CSV file, and send the report.md that it writes.
""",
    "assets/form.md": "# Expense report\n\n{rows}\nTotal: {total}\n",
    "scripts/fill.py": """#!/usr/bin/env python3
import csv, decimal, pathlib, sys
rows = list(csv.reader(open(sys.argv[1])))
form = (pathlib.Path(__file__).parents[1] / "assets/form.md").read_text()
lines = "".join(f"- {item}: {amount}\\n" for item, amount in rows)
total = sum(decimal.Decimal(amount) for _, amount in rows)
pathlib.Path("report.md").write_text(form.format(rows=lines, total=total))
""",
}
RECEIPTS = "train,41.20\n午饭,12.35\n".encode()
REPORT = "# Expense report\n\n- train: 41.20\n- 午饭: 12.35\n\nTotal: 53.55\n".encode()


def write_skill(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    return folder


def plain_skill(folder: Path, instructions: str) -> Path:
    head = f"---\nname: {folder.name}\ndescription: All about {folder.name}.\n---\n"
    return write_skill(folder, {"SKILL.md": head + instructions})
