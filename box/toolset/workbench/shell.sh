# shellcheck shell=bash disable=SC2016,SC2034
# Sets up the lasting shell, an interactive bash. It reads its own input from a socket, so that
# nothing typed at the terminal can become a command, and runs each request with the terminal as
# standard input. console.h describes the reports; shell.c sends the lines that call these.

set +o history +H
shopt -s expand_aliases
umask 002
export PAGER=${PAGER:-cat} GIT_PAGER=${GIT_PAGER:-cat} GIT_EDITOR=${GIT_EDITOR:-true} TERM=dumb
if command -v git >/dev/null && ! git config user.email >/dev/null; then
    git config --global user.name Cubby
    git config --global user.email cubby@box.invalid
fi
__cubby_number=0 __cubby_status=0 __cubby_left=0 __cubby_busy='' __cubby_failed=0 __cubby_trace=''

# Whether the text ends where a command does. The `return` keeps any of it from running.
__cubby_is_whole() {
    (builtin eval "return 0; { :; $1"$'\n}') 2>/dev/null
}

# Splits text into top-level commands, by asking bash's own parser at the ends of lines. After too
# many tries, or if it never parses, the rest stays in one piece.
__cubby_split() {
    local IFS=$' \t\n' lines line piece='' until='' tries=0
    local heredoc='(^|[^<])<<-?[[:space:]]*["'\''\]?([[:alpha:]_][[:alnum:]_.-]*)'
    mapfile -t lines <<<"$1"
    for line in "${lines[@]}"; do
        piece+=$line$'\n'
        if [[ $until ]]; then
            [[ $line == *"$until" ]] || continue
            until=''
        elif [[ $line =~ $heredoc ]]; then
            until=${BASH_REMATCH[2]}
            continue
        elif [[ $line =~ ^[[:space:]]*(#|$) || $piece != "$line"$'\n' && $line == [[:space:]]* ]]; then
            continue
        fi
        if ((tries++ < 500)) && __cubby_is_whole "${piece%$'\n'}"; then
            __cubby_commands+=("$piece")
            piece=''
        fi
    done
    [[ $piece != *[![:space:]]* ]] || __cubby_commands+=("$piece")
}

# Reads request $1: a line of ours to run first, and the command. What an interrupted read left
# behind is skipped.
__cubby_read() {
    local word text
    __cubby_number=$1 __cubby_commands=() __cubby_busy=yes
    while IFS= builtin read -r -d '' -u 4 word && [[ $word != "request $1" ]]; do :; done
    IFS= builtin read -r -d '' -u 4 word
    IFS= builtin read -r -d '' -u 4 text
    builtin eval "$word"
    if [[ $text == *$'\n'*[![:space:]]* ]]; then
        __cubby_split "$text"
    else
        __cubby_commands=("$text")
    fi
    __cubby_left=${#__cubby_commands[@]}
}

__cubby_drop_input() {
    local line
    while builtin read -t 0 && builtin read -r -t 1 -n 4096 line; do :; done </dev/tty
}

__cubby_before() {
    __cubby_left=$((__cubby_left - 1))
    return "$__cubby_status"
}

# `set -x` is off between commands, so that it shows none of this file. The line in __cubby_trace
# runs before the next command, and turns it on again.
__cubby_pause_trace() {
    if [[ $- == *x* ]]; then
        builtin set +x
        __cubby_trace=$'{ __cubby_resume_trace && :; } 2>/dev/null\n'
    fi
}

__cubby_resume_trace() {
    __cubby_trace=''
    builtin set -x
    return "$__cubby_status"
}

# Ends the request as Ctrl-C does, with status $1.
__cubby_abort() {
    if [[ $__cubby_busy && $BASH_SUBSHELL == 0 ]]; then
        __cubby_status=$1 __cubby_busy=''
        builtin set +e
        builtin kill -INT $$
    fi
}

__cubby_report() {
    local status=$?
    __cubby_pause_trace
    [[ $__cubby_busy ]] && __cubby_status=$status
    __cubby_busy='' __cubby_commands=() PS0='' PS1='' PS2=''
    builtin set +e
    builtin printf '\036cubby-done\037%s\036' "$__cubby_number" >/dev/tty
    builtin printf '%s %s %s %s\0' "$__cubby_number" "$__cubby_status" "$__cubby_left" "$PWD" >&4
}

# Not a function, so that commands run at the top level, where `declare` makes what lasts.
__cubby_run='for __cubby_command in "${__cubby_commands[@]}"; do
    { __cubby_before && :; } 2>/dev/null
    builtin eval "$__cubby_trace$__cubby_command"
    {
        __cubby_status=$?
        __cubby_pause_trace
        ((__cubby_status == 0)) || { __cubby_busy=; break; }
    } 2>/dev/null
done </dev/tty 4<&-'

# `set -e` ends the request, not the shell. SIGUSR2 does so once the foreground job has gone.
trap '{ __cubby_failed=$?; [[ $- != *e* ]] || __cubby_abort $__cubby_failed; } 2>/dev/null' ERR
trap '{ __cubby_abort 130; } 2>/dev/null' USR2
PS1='' PS2=''
readonly PROMPT_COMMAND='{ __cubby_report; } 2>/dev/null'
