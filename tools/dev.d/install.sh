# A part of tools/dev: installing what a job needs and the machine lacks.
# shellcheck shell=bash disable=SC2154

cache=${XDG_CACHE_HOME:-$HOME/.cache}/cubby

# Installs the Debian packages in tools/apt/KIND*.txt that the machine lacks.
need_packages() {
    local kind wanted missing as_root=()
    wanted=$(for kind; do cat "$root/tools/apt/$kind"*.txt; done | sed '/^#/d; /^$/d' | sort -u)
    command -v dpkg-query >/dev/null || {
        say "this is not Debian; make sure that you have its counterparts of: ${wanted//$'\n'/ }"
        return
    }
    # shellcheck disable=SC2016
    local format='${db:Status-Status} ${Package}, ${Provides}\n'
    mapfile -t missing < <(comm -23 <(echo "$wanted") <(dpkg-query -Wf "$format" |
        sed -n 's/ ([^)]*)//g; s/, /\n/g; s/^installed //p' | sort -u))
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Prints the folder of a Python environment that holds the given requirements.
need_venv() {
    local requirements=$1 venv
    venv=$cache/venv-$(sha256sum <"$requirements" | cut -c1-12)
    mkdir -p "$cache"
    (
        flock 9
        [[ -e $venv/complete ]] && exit
        say "installing ${requirements#"$root"/}"
        rm -rf "$venv"
        if [[ $requirements == "$root/tests/requirements.txt" ]]; then
            /usr/bin/python3 -m venv "$venv" && "$venv/bin/pip" install -q -r "$requirements"
        else
            /usr/bin/python3 -m venv --without-pip "$venv" &&
                "$(tools_bin)/uv" pip install -q --native-tls --python "$venv/bin/python" -r "$requirements"
        fi && touch "$venv/complete"
    ) 9>"$venv.lock" >&2 || die "could not install $requirements"
    echo "$venv"
}

# Prints the folder of the Node packages that a folder's package-lock.json pins.
need_node_modules() {
    local source=$1 folder
    folder=$cache/node-$(sha256sum <"$source/package-lock.json" | cut -c1-12)
    mkdir -p "$folder"
    (
        flock 9
        [[ -e $folder/complete ]] && exit
        say "installing ${source#"$root"/}/package.json"
        cp "$source"/package{,-lock}.json "$folder" && cd "$folder" &&
            npm ci --silent --ignore-scripts --no-audit --no-fund && touch complete
    ) 9>"$folder.lock" >&2 || die "could not install $source/package.json"
    echo "$folder/node_modules"
}

tools_bin() {
    local venv
    venv=$(need_venv "$root/tests/requirements.txt") && echo "$venv/bin"
}
