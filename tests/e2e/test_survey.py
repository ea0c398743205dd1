"""The packages that the model is told of are those that the box's Python finds."""

import json
import re

from tests.support.model_server import ModelServer, Reply, call, in_order

NAMES = ["pandas", "numpy", "PIL", "fpdf", "fitz", "PyPDF2", "seaborn", "cv2", "sympy", "xlrd"]
ASK_PYTHON = (
    "cd /; python3 -c 'import sys, importlib.util as u\n"
    'print(*(n for n in sys.argv[1:] if getattr(u.find_spec(n), "origin", 0)))\' ' + " ".join(NAMES)
)
SITE = "site=$(python3 -m site --user-site); mkdir -p $site; cd $site"
# Each adds to the last, and gives the name that it adds. A bare folder is no package.
CHANGES = [
    ("mkdir fitz; touch seaborn.txt", None),
    ("mkdir fpdf; touch fpdf/__init__.py", "fpdf"),
    ("touch PyPDF2.py", "PyPDF2"),
    ("touch cv2.abi3.so; echo 'import os' >hook.pth", "cv2"),
    ("mkdir ~/more; touch ~/more/sympy.py; printf %s ~/more >more.pth", "sympy"),
    (
        "rm more.pth; touch ~/more/seaborn.py\n"
        "echo \"import sys; sys.path.append('$HOME/more')\" >hook.pth",
        "seaborn",
    ),
    (
        "rm hook.pth; python3 -m venv --without-pip ~/own; mkdir -p ~/.local/bin\n"
        "touch $(echo ~/own/lib/*/site-packages)/xlrd.py\n"
        "printf '#!/bin/sh\\nexec ~/own/bin/python3 \"$@\"' >~/.local/bin/python3\n"
        "chmod +x ~/.local/bin/python3; hash -r",
        "xlrd",
    ),
]


def test_the_packages_are_those_that_python_finds_wherever_they_are_installed(cubby):
    calls = [call("exec", command=f"{SITE}\n{how} # install\n{ASK_PYTHON}") for how, _ in CHANGES]
    with ModelServer(in_order(*(Reply(calls=[each]) for each in calls), "Done.")) as server:
        cubby.run("chat", "--model-url", server.url, "--model", "test", "Install them")
    for request, (how, added) in zip(server.requests[1:], CHANGES, strict=True):
        messages = request["messages"]
        found = json.loads(messages[-1]["content"])["stdout"].split()
        told = re.search(r"Python packages: (.*)\.", messages[0]["content"])[1].split(", ")
        assert set(told) & set(NAMES) == set(found), how
        assert not added or added in told
