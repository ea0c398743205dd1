"""`cubby pack`, `verify` and `install`, on a small plugin built here with a library of its own."""

import hashlib
import json
import os
import platform
import re
import select
import shutil
import socket
import stat
import struct
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.build import CUBBY, ROOT, Cubby

HEADERS = ROOT / "sdk/include"
INDEX = "cubby-package.json"
MANIFEST = {
    "format": 1,
    "author": "example",
    "name": "greeter",
    "version": "1.2.3",
    "label": {"en_US": "Greeter", "zh_Hans": "问候"},
    "description": {"en_US": "Greets\u2028you \x85 👋", "zh_Hans": "向你问好"},
    "runner": {"usages": ["agent"], "capabilities": {}, "permissions": {}, "config": []},
}
PLUGIN = r"""
#include <cubby/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef ABI
#undef CUBBY_PLUGIN_ABI_VERSION
#define CUBBY_PLUGIN_ABI_VERSION ABI
#endif
int greet(void);
__attribute__((constructor)) static void loaded(void) { fclose(fopen(getenv("MARK"), "w")); }
cubby_plugin *cubby_plugin_start(const char *m, cubby_runner *r, const cubby_plugin_options *o,
                                 char *message, size_t size) { return NULL; }
int cubby_plugin_wait(cubby_plugin *plugin, char *message, size_t size) { return greet(); }
void cubby_plugin_stop(cubby_plugin *plugin) {}
CUBBY_PLUGIN(NULL);
"""
LIBRARY = "int zlibCompileFlags(void); int greet(void) { return zlibCompileFlags(); }"
BESIDE = "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
NOTICE = "--notice=libgreet.so.1=COPYING"


def compile_c(folder, source, *flags):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", f"-I{HEADERS}", *flags]
    subprocess.run(command, input=source, text=True, cwd=folder, check=True)


def build(folder, *flags, **changes):
    (folder / "build").mkdir(parents=True, exist_ok=True)
    text = json.dumps(MANIFEST | changes, ensure_ascii=False, indent=1).replace("\n", "\r\n")
    (folder / "manifest.json").write_text(text, encoding="utf-8-sig")
    (folder / "COPYING").write_text("Greet freely.\n")
    library = "build/libgreet.so.1"
    compile_c(folder, LIBRARY, "-l:libz.so.1", "-Wl,-soname,libgreet.so.1", "-o", library)
    define = '-DCUBBY_MANIFEST_PATH="manifest.json"'
    compile_c(folder, PLUGIN, define, library, *(flags or [BESIDE]), "-o", "build/greeter.so")
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    mark = tmp_path_factory.mktemp("mark") / "loaded"

    def run(folder, *arguments, status=0, **variables):
        environment = {"MARK": str(mark), "CUBBY_PLUGINS": str(folder / "plugins")} | variables
        done = Cubby(CUBBY, folder).run(*arguments, env=environment, check=False)
        assert done.returncode == status, done.stderr
        assert not mark.exists(), "the plugin's code ran"
        return done.stderr if status else done.stdout

    return run


@pytest.fixture(scope="module")
def project(run, tmp_path_factory):
    folder = build(tmp_path_factory.mktemp("package") / "我的 plugin's (1)")
    (folder / "README.md").write_text("# Hello\n")
    run(folder, "pack", NOTICE)
    return folder


@pytest.fixture
def files(project):
    return read(project / "greeter.lbpkg")


def read(package):
    with zipfile.ZipFile(package) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(path, files, *extra):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in [*files.items(), *extra]:
            archive.writestr(name, content)
    return path


def reindexed(files, **changes):
    digests = {name: hashlib.sha256(files[name]).hexdigest() for name in files if name != INDEX}
    return files | {INDEX: json.dumps(json.loads(files[INDEX]) | {"files": digests} | changes)}


def refused(run, folder, package):
    message = run(folder, "verify", package, status=1)
    assert run(folder, "install", package, status=1) == message
    assert [path.name for path in folder.iterdir()] == [package.name]
    return message


def test_a_package_holds_the_libraries_of_its_libraries_and_their_notices(files):
    libraries = {name for name in files if name.startswith("lib/")}
    assert libraries == {"lib/plugin.so", "lib/libgreet.so.1", "lib/libz.so.1"}
    assert files["licenses/libgreet.so.1.txt"] == b"Greet freely.\n"
    assert b"zlib" in files["licenses/libz.so.1.txt"]
    assert files["README.md"] == b"# Hello\n"
    assert files["requirements.txt"] == b""


def test_the_index_states_what_the_package_needs(project, files, tmp_path):
    zipfile.ZipFile(project / "greeter.lbpkg").extractall(tmp_path)
    symbols = subprocess.check_output(["objdump", "-p", *tmp_path.glob("lib/*")], text=True)
    newest = max(re.findall(r"GLIBC_(2[.\d]+)", symbols), key=lambda v: [*map(int, v.split("."))])
    index = json.loads(files[INDEX])
    assert (index["architecture"], index["glibc"]) == (platform.machine(), newest)
    assert index == json.loads(reindexed(files)[INDEX])


def test_langbots_manifests_keep_both_languages_and_hold_nothing_that_yaml_refuses(files):
    text = files["manifest.yaml"].decode()
    assert json.loads(text)["metadata"]["description"] == MANIFEST["description"]
    assert not set(text) & {"\u2028", "\x85"}
    assert "👋" in text


def test_packing_elsewhere_later_and_in_another_zone_gives_the_same_bytes(run, project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy", copy_function=shutil.copyfile)
    arguments = ["--manifest=copy/manifest.json", "--notice=libgreet.so.1=copy/COPYING"]
    run(tmp_path, "pack", *arguments, "-o", "out/again.lbpkg", TZ="XXX-14")
    assert (tmp_path / "out/again.lbpkg").read_bytes() == (copy / "greeter.lbpkg").read_bytes()


def test_a_bare_so_packs_without_the_files_of_the_project_one_stands_in(run, project, tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps(MANIFEST | {"name": "other"}))
    (tmp_path / "README.md").write_text("private")
    notice = f"--notice=libgreet.so.1={project}/COPYING"
    run(tmp_path, "pack", project / "build/greeter.so", notice)
    assert read(tmp_path / "greeter.lbpkg")["README.md"].startswith(b"# Greeter\n")


def test_packing_names_what_is_wrong_and_keeps_the_old_package(run, tmp_path):
    (tmp_path / "greeter.lbpkg").write_text("old")
    build(tmp_path)
    assert "--notice libgreet.so.1=FILE" in run(tmp_path, "pack", status=1)
    assert "not a plugin" in run(tmp_path, "pack", "build/libgreet.so.1", status=1)
    assert "not a whole shared library" in run(tmp_path, "pack", "COPYING", status=1)
    assert "build/NAME.lbpkg" in run(tmp_path, "pack", NOTICE, "-o", "build/", status=1)
    (tmp_path / "build/libgreet.so.1").unlink()
    assert "cannot find libgreet.so.1" in run(tmp_path, "pack", NOTICE, status=1)
    (tmp_path / "manifest.json").write_text(json.dumps(MANIFEST | {"version": "2.0.0"}))
    assert "rebuild it" in run(tmp_path, "pack", NOTICE, status=1)
    build(tmp_path, "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    assert "--disable-new-dtags" in run(tmp_path, "pack", NOTICE, status=1)
    build(tmp_path, BESIDE, "-DABI=7")
    assert "ABI 7, and this cubby has ABI 1" in run(tmp_path, "pack", NOTICE, status=1)
    assert (tmp_path / "greeter.lbpkg").read_text() == "old"


def test_verify_describes_a_good_package(run, project):
    assert "example/greeter 1.2.3" in run(project, "verify", "greeter.lbpkg")
    assert "not s390x" in run(project, "verify", "--architecture=s390x", "greeter.lbpkg", status=1)


def special(name, kind):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (kind | 0o777) << 16
    return entry


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("entry", "size", "reason"),
    [
        ("../outside", 1, "could escape"),
        ("lib/../../outside", 1, "could escape"),
        ("/outside", 1, "could escape"),
        ("./main.py", 1, "could escape"),
        ("..\\outside", 1, "more than letters"),
        ("\x1b[2J", 1, "more than letters"),
        (special("link", stat.S_IFLNK), 1, "is a link"),
        (special("pipe", stat.S_IFIFO), 0, "not a regular file"),
        ("main.py", 1, "is a duplicate"),
        ("main.py/inner", 1, "both a file and a folder"),
        ("lib", 1, "both a file and a folder"),
        ("zeros", 1 << 20, "more than 100 times"),
        ("huge", (16 << 20) + 1, "16 MiB"),
    ],
)
def test_a_hostile_entry_is_named_and_nothing_is_written(run, files, tmp_path, entry, size, reason):
    message = refused(run, tmp_path, write(tmp_path / "bad.lbpkg", files, (entry, bytes(size))))
    assert json.dumps(getattr(entry, "filename", entry)) in message
    assert reason in message


def test_an_entry_that_understates_its_size_is_refused(run, files, tmp_path):
    package = write(tmp_path / "bad.lbpkg", files, ("liar", bytes(1 << 20)))
    true_size = struct.pack("<IH", 1 << 20, len("liar"))
    package.write_bytes(package.read_bytes().replace(true_size, struct.pack("<IH", 9, 4)))
    assert '"liar" is damaged' in refused(run, tmp_path, package)


def test_too_many_entries_are_refused(run, files, tmp_path):
    package = write(tmp_path / "bad.lbpkg", files, *((f"f{n}", b"") for n in range(512)))
    assert "the limit is 512" in refused(run, tmp_path, package)


@pytest.mark.parametrize("keep", [0, 3000, -1])
def test_a_cut_off_package_is_refused(run, project, tmp_path, keep):
    package = tmp_path / "cut.lbpkg"
    package.write_bytes((project / "greeter.lbpkg").read_bytes()[:keep])
    assert "cut off" in refused(run, tmp_path, package)


def without(files, name):
    return {path: files[path] for path in files if path != name}


def for_s390x(files, *names):
    return files | {name: files[name][:18] + b"\x16\0" + files[name][20:] for name in names}


def renamed(files, name):
    return reindexed(files | {name: files[name].replace(b'"greeter"', b'"another"')})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda f: f | {"main.py": b"pass"}, "main.py does not match its SHA-256"),
        (lambda f: f | {"extra.py": b""}, "extra.py is not listed"),
        (lambda f: without(f, "README.md"), '"README.md" is missing'),
        (lambda f: without(f, INDEX), "`cubby pack` did not make it"),
        (lambda f: reindexed(f, format=2), "format 2, and this Cubby reads format 1; upgrade"),
        (lambda f: reindexed(f, glibc="2.0"), 'misstates "glibc"'),
        (lambda f: reindexed(f, architecture="s390x"), 'misstates "architecture"'),
        (lambda f: reindexed(without(f, "lib/libz.so.1")), 'needs "lib/libz.so.1"'),
        (lambda f: reindexed(for_s390x(f, "lib/libz.so.1")), "libz.so.1: it is for s390x"),
        (lambda f: renamed(f, "manifest.yaml"), 'differ in "name"'),
        (lambda f: renamed(f, "lib/plugin.so"), "built with another manifest.json"),
        (
            lambda f: reindexed(
                for_s390x(f, *(n for n in f if n.startswith("lib/"))), architecture="s390x"
            ),
            "the package is for s390x",
        ),
    ],
)
def test_a_changed_package_is_refused(run, files, tmp_path, change, reason):
    assert reason in refused(run, tmp_path, write(tmp_path / "bad.lbpkg", change(files)))


def installed(folder):
    root = folder / "plugins/greeter"
    assert os.listdir(root.parent) == ["greeter"]
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def test_an_installed_plugin_loads_with_its_own_libraries(run, project, files, tmp_path):
    run(tmp_path, "install", project / "greeter.lbpkg")
    assert installed(tmp_path) == files
    load = "import ctypes; ctypes.CDLL('plugins/greeter/lib/plugin.so')"
    subprocess.run([sys.executable, "-c", load], cwd=tmp_path, env={"MARK": "mark"}, check=True)
    assert (tmp_path / "mark").exists()


def test_installing_replaces_the_whole_plugin_or_none_of_it(run, files, tmp_path):
    old = write(tmp_path / "old.lbpkg", reindexed(files | {"only-in-old": b"x"}))
    new = write(tmp_path / "new.lbpkg", files)
    run(tmp_path, "install", old)

    # The kernel kills the installer as it writes the first big file.
    limited = ["prlimit", "--fsize=20000", "--core=0", CUBBY, "install", new]
    environment = os.environ | {"CUBBY_PLUGINS": str(tmp_path / "plugins")}
    assert subprocess.run(limited, env=environment, check=False).returncode != 0
    root = tmp_path / "plugins/greeter"
    assert all((root / name).read_bytes() == content for name, content in read(old).items())

    run(tmp_path, "install", new)
    assert installed(tmp_path) == files


def test_installing_does_not_replace_another_authors_plugin(run, project, files, tmp_path):
    run(tmp_path, "install", project / "greeter.lbpkg")
    run(build(tmp_path, author="someone"), "pack", NOTICE)
    assert "not a plugin by someone" in run(tmp_path, "install", "greeter.lbpkg", status=1)
    assert installed(tmp_path) == files


def test_installing_into_langbot_wants_an_address_and_a_key(run, project):
    arguments = ["install", "greeter.lbpkg", "--langbot"]
    assert "http://" in run(project, *arguments, "localhost", status=2, LANGBOT_API_KEY="key")
    assert "LANGBOT_API_KEY" in run(
        project, *arguments, "http://127.0.0.1:5300", status=2, LANGBOT_API_KEY=""
    )


def test_langbots_key_is_not_shown_to_a_proxy(run, project):
    with (
        socket.create_server(("127.0.0.1", 0)) as langbot,
        socket.create_server(("127.0.0.1", 0)) as proxy,
        ThreadPoolExecutor() as pool,
    ):
        url, proxy_url = (f"http://127.0.0.1:{one.getsockname()[1]}" for one in (langbot, proxy))
        variables = {"LANGBOT_API_KEY": "key", "http_proxy": proxy_url, "all_proxy": proxy_url}
        arguments = ["install", "greeter.lbpkg", "--langbot", url]
        said = pool.submit(run, project, *arguments, status=1, **variables)
        [called] = select.select([langbot, proxy], [], [], 60)[0]
        called.accept()[0].close()
        said.result()
        assert called is langbot and not select.select([proxy], [], [], 0)[0]


def test_a_silent_langbot_is_given_up(run, project):
    with socket.create_server(("127.0.0.1", 0)) as langbot:
        url = f"http://127.0.0.1:{langbot.getsockname()[1]}"
        arguments = ["install", "greeter.lbpkg", "--langbot", url, "--timeout", "500ms"]
        assert "LangBot" in run(project, *arguments, status=1, LANGBOT_API_KEY="key")


def test_a_wrong_key_is_found_before_the_package_is_sent(run, project):
    with socket.create_server(("127.0.0.1", 0)) as langbot, ThreadPoolExecutor() as pool:
        url = f"http://127.0.0.1:{langbot.getsockname()[1]}"
        arguments = ["install", "greeter.lbpkg", "--langbot", url]
        said = pool.submit(run, project, *arguments, status=1, LANGBOT_API_KEY="wrong")
        langbot.settimeout(60)
        with langbot.accept()[0] as client:
            assert client.recv(65536).startswith(b"GET ")
            client.sendall(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n")
            assert "refused the key" in said.result()
