"""What a test may skip for the lack of, and whether this machine has it.

Nothing here asks Cubby, because its own detection may be what broke.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

CONTROLLERS = {"memory", "pids", "cpu"}


def has_root() -> bool:
    return os.geteuid() == 0


def can_make_folder(parent: Path) -> bool:
    try:
        os.rmdir(tempfile.mkdtemp(prefix="probe-", dir=parent))
    except OSError:
        return False
    return True


def has_cgroups(
    mount: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> bool:
    """Whether a program that the tests start can make groups with all three limits."""
    rows = [line.split(":", 2) for line in own.read_text().splitlines()]
    groups = {name: path.lstrip("/") for _, names, path in rows for name in names.split(",")}
    if groups.keys() >= CONTROLLERS:
        # Version 1. A container has its own group mounted as the top.
        places = [(mount / name / groups[name], mount / name) for name in CONTROLLERS]
        return all(can_make_folder(group if group.is_dir() else top) for group, top in places)
    # Version 2. The tests share their group, and only the top one can then limit its children.
    folder = mount / groups.get("", "")
    offered = folder / "cgroup.controllers"
    return (
        offered.exists()
        and set(offered.read_text().split()) >= CONTROLLERS
        and not (folder / "cgroup.type").exists()
        and can_make_folder(folder)
    )


# A missing program or peer does not belong here. `tools/dev` installs those, so that is a failure.
NEEDS: dict[str, Callable[[], bool]] = {"root": has_root, "cgroups": has_cgroups}
