"""Every Python in a box runs this first. It loads cubby_plots once matplotlib is in use."""

# An image may have Python 2, which must be able to read this.
# mypy: allow-untyped-defs, allow-untyped-calls

import os
import sys

HERE = os.path.realpath(__file__)


class Watcher:
    """Lets the other finders find pyplot or Figure, and adapts each when it has loaded."""

    def find_spec(self, name, path=None, target=None):
        if name not in ("matplotlib.figure", "matplotlib.pyplot"):
            return None
        spec = find(name, path)
        if spec:
            load = spec.loader.exec_module

            def load_and_adapt(module):
                load(module)
                if "cubby_plots" not in sys.modules:
                    run(find("cubby_plots", [os.path.dirname(HERE)]), "cubby_plots")
                sys.modules["cubby_plots"].adapt(module)

            spec.loader.exec_module = load_and_adapt
        return spec


def find(name, path):
    return sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)


def is_ours(folder):
    return os.path.exists(os.path.join(folder, "cubby_plots.py"))


def run(spec, name):
    sys.modules[name] = sys.modules["_frozen_importlib"].module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


if sys.version_info >= (3, 7):  # noqa: UP036
    sys.meta_path.insert(0, Watcher())
    # This file hides any other of its name, which must still run.
    other = find("sitecustomize", [each for each in sys.path if not is_ours(each)])
    if other and other.origin and not is_ours(os.path.dirname(os.path.realpath(other.origin))):
        run(other, "sitecustomize")
