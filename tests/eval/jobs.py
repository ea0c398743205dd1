"""Everyday jobs. Each is a function of a seeded generator that yields the user's turns.

Prompts and tools may be tuned on the jobs in TUNING. The score that counts is that of HELD_OUT.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas

from tests.eval import files
from tests.eval.grading import chart, choice, every, figure, picture, program, table

TUNING, HELD_OUT = [], []


@dataclass
class Turn:
    message: str
    check: Callable
    attachments: dict[str, bytes] = field(default_factory=dict)


def sums(rows, key, value):
    return rows.groupby(key)[value].sum()


@TUNING.append
def chart_then_narrow(random):
    sales = files.sales(random)
    whole = chart(sums(sales, "region", "revenue"))
    yield Turn("Chart the revenue by region", whole, {"sales.csv": files.csv(sales)})
    north = sales[sales.region == "North"]
    readings = [sums(north, key, "revenue") for key in ("region", "month", "product")]
    yield Turn("now only for the North", chart(*readings))


@TUNING.append
def total(random):
    sales = files.sales(random)
    check = figure(sales.revenue.sum())
    yield Turn("What is the total revenue?", check, {"sales.csv": files.csv(sales)})


@TUNING.append
def excel_then_add_column(random):
    sales = files.sales(random)
    yield Turn("Send me this as Excel", table(sales, ".xlsx"), {"sales.csv": files.csv(sales)})
    more = table(sales.assign(double=sales.units * 2), ".xlsx")
    yield Turn("Add a column with twice the units to the workbook you sent", more)


@TUNING.append
def filter_rows(random):
    sales = files.sales(random)
    check = table(sales[sales.region == "North"])
    yield Turn("Send me a file with only the North rows", check, {"sales.csv": files.csv(sales)})


@TUNING.append
def invoice_question(random):
    due = random.randint(1000, 9000)
    invoice = files.pdf(["Invoice 2025-114", "Roof repair and gutters", f"Amount due: {due} EUR"])
    yield Turn("How much do we owe?", figure(due), {"invoice.pdf": invoice})


@TUNING.append
def workbook_question(random):
    stock = files.ledger(random, "Site", ["Leeds", "Porto", "Graz"], "Weight", 5, 80)
    check = figure(stock.Weight.max(), within=0.06)
    yield Turn("What's the largest weight in here?", check, {"stock.xlsx": files.xlsx(stock)})


@HELD_OUT.append
def pie_chart(random):
    costs = files.ledger(random, "category", ["Rent", "Travel", "Food", "Tools"], "amount", 20, 300)
    check = chart(sums(costs, "category", "amount"))
    yield Turn("Make a pie chart of spending per category", check, {"costs.csv": files.csv(costs)})


@HELD_OUT.append
def chart_of_workbook(random):
    hours = files.ledger(random, "Team", ["Design", "Support", "Backend"], "Hours", 1, 9)
    yield Turn(
        "I need a bar chart of total hours for each team.",
        chart(sums(hours, "Team", "Hours")),
        {"Time sheet.xlsx": files.xlsx(hours)},
    )


@HELD_OUT.append
def average(random):
    days = files.ledger(random, "city", ["Oslo", "Lima", "Cairo"], "temp_c", 5, 35)
    check = figure(days[days.city == "Lima"].temp_c.mean(), within=0.06)
    yield Turn("what was the average temperature in Lima", check, {"weather.csv": files.csv(days)})


@HELD_OUT.append
def best_seller(random):
    names = ["Kettle", "Toaster", "Blender", "Grinder", "Scale"]
    orders = files.ledger(random, "item", names, "price", 20, 60)
    takings = sums(orders, "item", "price")
    yield Turn(
        "Which item brought in the most money, and how much?",
        every(choice(takings.idxmax(), names), figure(takings.max())),
        {"orders.csv": files.csv(orders)},
    )


@HELD_OUT.append
def json_to_csv(random):
    rows = files.ledger(random, "status", ["open", "closed", "waiting"], "score", 0, 10)
    attached = {"tickets.json": rows.to_json(orient="records", indent=1).encode()}
    yield Turn("Convert this to CSV please", table(rows, ".csv"), attached)


@HELD_OUT.append
def remove_duplicates(random):
    rows = files.ledger(random, "plan", ["free", "basic", "pro"], "balance", 0, 500)
    doubled = pandas.concat([rows, rows.sample(7, random_state=random.randrange(99))])
    attached = {"accounts.csv": files.csv(doubled)}
    yield Turn("Remove the duplicate rows and give me the clean file", table(rows), attached)


@HELD_OUT.append
def join_two_files(random):
    one, two = (files.ledger(random, "shop", ["Mill", "Quay"], "takings", 50, 400) for _ in "12")
    attached = {"march.csv": files.csv(one), "april.csv": files.csv(two)}
    yield Turn("Put these two into one file", table(pandas.concat([one, two])), attached)


@HELD_OUT.append
def contract_question(random):
    payment, notice = random.sample(range(21, 120), 2)
    contract = files.pdf(
        ["Cleaning agreement", "1. The supplier cleans the offices on each working day."],
        ["2. Payment", f"Invoices are payable within {payment} days."],
        ["3. Ending the agreement", f"Either party may end it with {notice} days' written notice."],
    )
    yield Turn("What is the notice period?", figure(notice), {"agreement.pdf": contract})


@HELD_OUT.append
def zip_with_bug(random):
    values = random.sample(range(1, 99), 4)
    test = f"from stats import mean\n\nassert mean({values}) == {sum(values) / 4}\n"
    source = "def mean(values):\n    return sum(values) / (len(values) - 1)\n"
    yield Turn(
        "The test in this project fails. Fix the bug and send me the fixed file.",
        program("stats.py", test + "assert mean([3]) == 3"),
        {"project.zip": files.archive({"stats.py": source, "test_stats.py": test})},
    )


@HELD_OUT.append
def chinese_csv(random):
    rows = files.ledger(random, "城市", ["北京", "上海", "广州"], "销售额", 100, 900)
    check = figure(sums(rows, "城市", "销售额")["上海"])
    yield Turn("上海的销售额一共是多少?", check, {"销售记录.csv": files.csv(rows, "gbk")})


@HELD_OUT.append
def semicolon_csv(random):
    rows = files.ledger(random, "Konto", ["Miete", "Strom", "Porto"], "Betrag", 10, 400)
    saved = files.csv(rows, "utf-8-sig", sep=";", decimal=",", lineterminator="\r\n")
    yield Turn("Add up the Betrag column", figure(rows.Betrag.sum()), {"Ausgaben.csv": saved})


@HELD_OUT.append
def count_in_log(random):
    levels = random.choices(["INFO", "WARN", "ERROR"], [7, 2, 1], k=900)
    log = "".join(f"10:{n // 60:02}:{n % 60:02} {one} job {n}\n" for n, one in enumerate(levels))
    check = figure(levels.count("ERROR"), within=0)
    yield Turn("How many ERROR lines are in this log?", check, {"server.log": log.encode()})


@HELD_OUT.append
def shrink_photo(random):
    height = random.randrange(600, 1200, 4)
    attached = {"IMG_2041.jpg": files.photo(random, (1600, height))}
    yield Turn("Shrink this photo to 400 pixels wide", picture((400, height // 4)), attached)


@HELD_OUT.append
def filter_then_convert(random):
    rows = files.ledger(random, "carrier", ["Rail", "Road", "Sea"], "cost", 100, 900)
    dear = rows[rows.cost > 500]
    attached = {"freight.csv": files.csv(rows)}
    yield Turn("Give me a CSV of the shipments that cost more than 500", table(dear), attached)
    yield Turn("Thanks. Can I have that as an Excel file too?", table(dear, ".xlsx"))
