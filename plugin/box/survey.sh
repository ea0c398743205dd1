#!/bin/sh
# Prints each of $programs and $packages that the box has, and its network and memory. See survey.h.
# Packages are looked for and not imported, away from the user's own files.
: "${programs:?}" "${packages:?}"
cd / || exit

# Whether a .pth file neither names a folder nor hooks a package into Python's search.
adds_no_folder() {
    while read -r line || [ "$line" ]; do
        case $line in
        *[Ee]ditable* | *sys.path* | *meta_path*) return 1 ;;
        '' | '#'* | 'import '*) ;;
        *) return 1 ;;
        esac
    done <"$1"
}

look_in() {
    [ -e "$1" ] || return 0
    [ -d "$1" ] || return
    for name in $packages; do
        [ -e "$1/$name/__init__.py" ] && echo "$name"
    done
    for file in "$1"/*.pth "$1"/*.py "$1"/*.so; do
        case $file in
        *.pth) [ ! -e "$file" ] || adds_no_folder "$file" || return ;;
        *)
            name=${file##*/} name=${name%%.*}
            case " $packages " in *" $name "*) echo "$name" ;; esac
            ;;
        esac
    done
}

# Starting Python takes ten times as long as all the rest, and Debian's has known folders. This
# fails for any other, and for one that is set up to look elsewhere.
look_in_debian() {
    [ -d /usr/lib/python3/dist-packages ] || return
    [ ! -e /usr/pyvenv.cfg ] || return
    [ ! "$PYTHONHOME$PYTHONUSERBASE$PYTHONNOUSERSITE" ] || return
    [ "$HOME" ] || return
    IFS=:
    # shellcheck disable=SC2086
    set -- $PYTHONPATH
    for bin in $PATH; do
        [ -x "$bin/python3" ] && break
    done
    unset IFS
    # shellcheck disable=SC3013
    [ "$bin" -ef /usr/bin ] || return
    for version in /usr/lib/python3.*; do
        version=${version##*/}
        # shellcheck disable=SC3013
        [ "/usr/bin/$version" -ef /usr/bin/python3 ] || continue
        for folder in "$@" "$HOME/.local/lib/$version/site-packages" /usr/lib/python3/dist-packages \
            "/usr/local/lib/$version/dist-packages" "/usr/lib/$version/dist-packages"; do
            look_in "$folder" || return
        done
        return 0
    done
    return 1
}

for name in $programs; do
    command -v "$name" >/dev/null && echo "$name"
done
# shellcheck disable=SC2086
look_in_debian || python3 -c 'import sys, importlib.util as u
for name in sys.argv[1:]: getattr(u.find_spec(name), "origin", 0) and print(name)' $packages
if [ "$HTTPS_PROXY" ] || { read -r _ && read -r _; } </proc/net/route; then
    echo network
fi
read -r bytes </sys/fs/cgroup/memory.max || read -r bytes </sys/fs/cgroup/memory/memory.limit_in_bytes
echo memory "$bytes"
