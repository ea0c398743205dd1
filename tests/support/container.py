"""`cubby` with the capabilities and the seccomp profile that the Compose override gives it."""

import json
import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from tests.support.build import ROOT

DEPLOY = ROOT / "tools/deploy"


def contained(cubby, namespaces=True):
    """Root also loses the use of cgroups, as it does in a container."""
    profile = json.loads((DEPLOY / "profiles/seccomp.json").read_text())
    if not namespaces:  # As Docker's own profile has it.
        next(rule for rule in profile["syscalls"] if "clone" in rule["names"])["names"].remove(
            "clone"
        )
        plain = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 0x7E020000, "valueTwo": 0}
        profile["syscalls"].append(
            {"action": "SCMP_ACT_ALLOW", "names": ["clone"], "args": [plain]}
        )
        profile["defaultErrnoRet"] = 1
        profile["syscalls"].append({"action": "SCMP_ACT_ALLOW", "names": ["clone3"]})
    (cubby.home / "seccomp.json").write_text(json.dumps(profile))
    confine = shutil.copy(Path(__file__).with_name("confine.py"), cubby.home)
    words = ["/usr/bin/python3", confine, cubby.home / "seccomp.json", cubby.program]
    if os.geteuid() == 0 and not cubby.uid:
        override = (DEPLOY / "compose/container.yaml").read_text()
        kept = re.findall(r"^ +- ([A-Z_]+)(?: #.*)?$", override, re.MULTILINE)
        words[:0] = ["setpriv", "--bounding-set=-all,+" + ",+".join(kept).lower()]
    program = cubby.home / "contained"
    command = shlex.join(map(str, words))
    program.write_text(f'#!/bin/sh\nCUBBY_SOFT_LIMITS=1 exec {command} "$@"\n')
    program.chmod(0o755)
    return replace(cubby, program=program)
