# A part of tools/dev: the linters and formatters.
# shellcheck shell=bash disable=SC2154

# Sorts the given files, or the whole project's, into c_files, python_files and shell_files.
sort_files() {
    local file files=()
    ((!$#)) || mapfile -d '' files < <(realpath -zm --relative-to="$root" -- "$@")
    cd "$root" || return
    mapfile -t files < <(git -c core.quotePath=false ls-files -co --exclude-standard -- "${files[@]}")
    c_files=() python_files=() shell_files=()
    for file in "${files[@]}"; do
        [[ -f $file ]] || continue
        case $file in
        *.c | *.h) c_files+=("$file") ;;
        *.py) python_files+=("$file") ;;
        *.sh) shell_files+=("$file") ;;
        *)
            [[ -x $file ]] || continue
            case $(head -n 1 "$file") in
            '#!'*python*) python_files+=("$file") ;;
            '#!'*sh) shell_files+=("$file") ;;
            esac
            ;;
        esac
    done
}

# Runs a command on the files that follow `--`, if there are any.
on_files() {
    local words=()
    while [[ $1 != -- ]]; do
        words+=("$1")
        shift
    done
    shift
    ((!$#)) || "${words[@]}" "$@"
}

tidy() {
    printf '%s\n' "$@" | sed -n '/\.c$/p' |
        xargs -r -P "$cores" -n 8 clang-tidy -p "$folder" --quiet --extra-arg=-Wno-unknown-warning-option \
            2> >(sed '/ generated\.$/d' >&2)
}

# Each folder is checked alone, because its programs run alone and may share names with others.
type_check() {
    local file status=0 source_folder
    local -A groups=()
    for file; do
        [[ $file == tests/* ]] || groups[$(dirname "$file")]+=$file$'\n'
    done
    for source_folder in "${!groups[@]}"; do
        printf '%s' "${groups[$source_folder]}" |
            xargs -d '\n' "$bin/mypy" --config-file .mypy.ini --no-error-summary || status=1
    done
    return $status
}

# Prints the files that differ from the upstream branch or, if there is none, from the last commit.
changed_files() {
    local base
    base=$(git merge-base HEAD '@{upstream}' 2>/dev/null) || base=HEAD
    git diff -z --name-only --diff-filter=d "$base"
    git ls-files -z --others --exclude-standard
}

# The linters that take no time, on the files that sort_files was given.
lint_fast() {
    local status=0
    on_files clang-format --dry-run --Werror -- "${c_files[@]}" || status=1
    on_files "$bin/ruff" check -q -- "${python_files[@]}" || status=1
    on_files "$bin/ruff" format -q --diff -- "${python_files[@]}" || status=1
    on_files shellcheck -x -- "${shell_files[@]}" || status=1
    return $status
}

# The layers are checked everywhere, because a changed rule can fault a file that has not changed.
lint_quick() {
    local changed status=0
    cd "$root" || return
    sort_files
    tools/layers "${c_files[@]}" || status=1
    mapfile -d '' changed < <(changed_files)
    if ((${#changed[@]})); then
        sort_files "${changed[@]}"
        lint_fast || status=1
    fi
    return $status
}

command_lint() {
    need_packages build test
    local bin status=0
    bin=$(tools_bin)
    if [[ $* == --quick ]]; then
        lint_quick
        return
    fi
    configure ""
    ninja -C "$folder" --quiet build.ninja >&2
    sort_files "$@"
    lint_fast || status=1
    on_files tools/layers -- "${c_files[@]}" || status=1
    on_files tidy -- "${c_files[@]}" || status=1
    on_files type_check -- "${python_files[@]}" || status=1
    return $status
}

command_format() {
    need_packages test
    local bin
    bin=$(tools_bin)
    sort_files "$@"
    on_files clang-format -i -- "${c_files[@]}"
    on_files "$bin/ruff" check -q --select I --fix -- "${python_files[@]}"
    on_files "$bin/ruff" format -q -- "${python_files[@]}"
}
