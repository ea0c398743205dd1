"""A plugin from `cubby new`, built as its author would: against an installation of Cubby."""

import subprocess

from tests.support.build import BUILD, Cubby


def shell(script, folder, **variables):
    environment = {"PATH": "/usr/bin:/bin"} | {k: str(v) for k, v in variables.items()}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder):
    """Installs the build, moves it, and gives that `cubby`, at home in `folder`."""
    shell('cmake --install "$BUILD" --prefix first && mv first prefix', folder, BUILD=BUILD)
    return Cubby(folder / "prefix/bin/cubby", folder)


def build_new(cubby, name, author="tests"):
    """Takes the first three steps that `cubby new` prints, and gives the plugin's folder."""
    printed = cubby.run("new", name, "--author", author).stdout.splitlines()
    steps = [line for line in printed if line.startswith("    ")]
    shell("\n".join(steps[:3]), cubby.home)
    return cubby.home / name
