/* Wraps a command in a POSIX shell script. The command stands first and unescaped but for its
 * quotes, because LangBot logs the start of a script and looks in it for the paths of skills.
 *
 * A supervisor in the background runs the command, so that it can outlast the `exec`. In the job's
 * folder it holds `lock` while it lives, reads the exit code or "stopped" from the pipe `0`, and
 * leaves an empty file whose name says how the job ended. The start waits on the pipe `3`, where a
 * follower relieves it. */
#include "plugin/tools/langbot/exec.h"

#include "plugin/tools/langbot/kit.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <string.h>

/* From a start it means "follow me". From a follower, stdout then begins with the job's state. */
#define ASK_CODE 213
#define MAX_EXEC_SEC 120

/* - The call's own PATH may lack the programs that the wrapper needs.
 * - LangBot's own runtime runs one `exec` at a time, so a long wait there would hold up a stop. It
 *   also waits for whoever holds its pipes. Only in Cubby's box is the output passed on live.
 * - CUBBY_SCREEN has Cubby's box service drop the frames that were redrawn. Elsewhere the kit does.
 */
static const char COMMON[] =
    "cubby_path=$PATH PATH=/usr/local/bin:/usr/bin:/bin:$PATH cubby_live=\n"
    "case $cubby_path in *etc/cubby/bin*) cubby_live=1;; *) cubby_wait=$((cubby_wait > 0));; esac\n"
    "unset CUBBY_SCREEN\n"
    "cubby_part() {\n"
    "  if [ -z \"$cubby_live\" ] && LC_ALL=C grep -qa \"$(printf '[\\r\\b\\033]')\" \"$2\" &&\n"
    "    [ -d \"$cubby_kit\" ] && command -v python3 >/dev/null\n"
    "  then tail -c $1 \"$2\" | python3 -IS \"$cubby_kit/screen.py\"; else tail -c $1 \"$2\"; fi\n"
    "} 2>/dev/null\n"
    "cubby_show() { cubby_part $1 \"$cubby_out/stdout\"; cubby_part $1 \"$cubby_out/stderr\" >&2; "
    "}\n"
    "cubby_prune() {\n"
    "  ls -dt \"${cubby_out%/*}\"/run-*/end-* | tail -n +9 | sed 's,/end-[^/]*$,,' | xargs rm -rf\n"
    "} 2>/dev/null\n";

/* - The command reaches bash on a pipe: an argument is limited to 128 KiB, and `pkill -f` would
 *   find it.
 * - `timeout` gives it a process group, and back the signals that `&` ignores. The variable finds
 *   the descendants that have left that group.
 * - Output passes through `tee`, so a full disk loses none.
 * - A job in the background can hold the pipes open, so the wait for `tee` is bounded.
 * - `ulimit -f` counts blocks of 512 bytes. A low one means that the box is short of disk, and what
 *   it may still write is for the command.
 * - Under nsjail this shell is process 1, and nothing outlasts it. */
static const char START[] =
    "cubby_run() {\n"
    "  cubby_shell=$(command -v bash || command -v sh) cubby_cat=$(command -v cat)\n"
    "  printf %s \"$cubby_command\" | PATH=$cubby_path CUBBY_JOB=${cubby_out##*/} \\\n"
    "    \"$@\" \"$cubby_shell\" -c \"eval \\\"\\$('$cubby_cat')\\\" </dev/null\"\n"
    "}\n"
    "cubby_copy() { trap '' XFSZ; ulimit -f 16384; exec tee \"$1\" 7>&- 8>&- 9>&-; }\n"
    "cubby_kill() {\n"
    "  for cubby_pass in 1 2 3 4 5 6 7 8 9; do\n"
    "    set -- $(grep -ls \"CUBBY_JOB=${cubby_out##*/}\" /proc/[0-9]*/environ | cut -d/ -f3)\n"
    "    [ $# != 0 ] || kill -0 $cubby_0 || break\n"
    "    for cubby_pid; do kill -9 -$cubby_pid; kill -9 $cubby_pid; done\n"
    "    sleep 0.01\n"
    "  done\n"
    "}\n"
    "cubby_room=$(ulimit -f)\n"
    "{ { [ $cubby_room = unlimited ] || [ $cubby_room -gt 32768 ]; } &&\n"
    "  cubby_timeout=$(command -v timeout) && command -v flock && mkdir -pm 700 \"$cubby_out\" &&\n"
    "  mkfifo \"$cubby_out/0\" \"$cubby_out/1\" \"$cubby_out/2\" \"$cubby_out/3\" &&\n"
    "  true >\"$cubby_out/lock\"\n"
    "} >/dev/null 2>&1 || { cubby_run; exit; }\n"
    "[ $$ != 1 ] || cubby_wait=110 cubby_limit=$((cubby_limit < 105 ? cubby_limit : 105))\n"
    "exec 7<>\"$cubby_out/3\" 8<>\"$cubby_out/0\" 9>\"$cubby_out/lock\"\n"
    "flock 9\n"
    "[ ! -e \"$cubby_out/stop\" ] || exit 213\n"
    "(\n"
    "  [ \"$cubby_live\" ] || exec >/dev/null 2>&1\n"
    "  cubby_copy \"$cubby_out/stdout\" <\"$cubby_out/1\" 2>/dev/null & cubby_1=$!\n"
    "  cubby_copy \"$cubby_out/stderr\" <\"$cubby_out/2\" >&2 2>/dev/null & cubby_2=$!\n"
    "  exec >/dev/null 2>&1\n"
    "  ( exec 7>&- 9>&-\n"
    "    cubby_run \"$cubby_timeout\" $((cubby_limit + 5)) >\"$cubby_out/1\" 2>\"$cubby_out/2\" "
    "8>&-\n"
    "    echo $? >&8 ) & cubby_0=$!\n"
    "  cubby_end=$(timeout $cubby_limit head -n 1 <&8) || cubby_end=timed_out\n"
    "  case $cubby_end in *[!0-9]*) cubby_kill; cubby_code=213;; *) cubby_code=$cubby_end;; esac\n"
    "  rm -f \"$cubby_out\"/[0123]\n"
    "  cubby_waits=0\n"
    "  while { kill -0 $cubby_1 || kill -0 $cubby_2; } && [ $((cubby_waits += 1)) -le 30 ]; do\n"
    "    sleep 0.01\n"
    "  done\n"
    "  true >\"$cubby_out/end-$cubby_end\"\n"
    "  echo ended >&7\n"
    "  exit $cubby_code\n"
    ") &\n"
    "exec 8>&- 9>&-\n"
    "[ \"$(timeout $cubby_wait head -n 1 <&7)\" = ended ] || exit 213\n"
    "wait $!\n"
    "cubby_code=$?\n"
    "[ $cubby_code != 213 ] || exit 213\n"
    "[ \"$cubby_live\" ] || cubby_show +1\n"
    "if [ -z \"$(find \"$cubby_out\" -name kept -o -type f -size +3000c)\" ]; then rm -rf "
    "\"$cubby_out\"\n"
    "else cubby_prune; fi 2>/dev/null\n"
    "exit $cubby_code\n";

/* The file is for a start that has not come yet. */
static const char STOP[] =
    "{ mkdir -pm 700 \"$cubby_out\"; true >\"$cubby_out/stop\"\n"
    "  [ ! -p \"$cubby_out/0\" ] || echo stopped 1<>\"$cubby_out/0\"; } 2>/dev/null\n"
    "cubby_wait=1\n";

static const char FOLLOW[] = "[ -e \"$cubby_out/lock\" ] || { echo lost; exit 213; }\n"
                             "true 2>/dev/null >\"$cubby_out/kept\"\n"
                             "[ ! -p \"$cubby_out/3\" ] || echo 1<>\"$cubby_out/3\"\n"
                             "if [ $cubby_wait = 0 ]; then flock -sn \"$cubby_out/lock\" true\n"
                             "else timeout $cubby_wait flock -s \"$cubby_out/lock\" true\n"
                             "fi || { echo running; cubby_show 1000; exit 213; }\n"
                             "set -- \"$cubby_out\"/end-*\n"
                             "if [ -e \"$1\" ]; then echo \"${1##*/end-}\"; else echo lost; fi\n"
                             "cubby_show +1\n"
                             "cubby_prune\n"
                             "exit 213\n";

/* An image may have no zone files, and every program would then take a zone's name for UTC. */
static void append_zone(cubby_buffer *script, const cubby_zone *zone) {
    cubby_buffer_append_string(script, "export TZ=");
    cubby_buffer_append_quoted(script, cubby_text_of(zone->name));
    long minutes = labs(zone->offset_s) / 60;
    bool east = zone->offset_s >= 0;
    cubby_buffer_printf(script,
                        "\n[ \"$TZ\" = UTC ] || [ -e \"/usr/share/zoneinfo/$TZ\" ] || "
                        "TZ='<%c%02ld%02ld>%c%ld:%02ld'\n",
                        east ? '+' : '-', minutes / 60, minutes % 60, east ? '-' : '+',
                        minutes / 60, minutes % 60);
}

static void append_job(cubby_buffer *script, const cubby_value *job) {
    cubby_buffer_append_string(script, "cubby_out=" OUTPUT_FOLDER "/run-");
    cubby_buffer_append_quoted(script, cubby_get_text(job, "name"));
    cubby_buffer_printf(script, " cubby_wait=%" PRId64 " cubby_limit=%" PRId64 "\n%s",
                        cubby_get_int(job, "wait_sec", 0), cubby_get_int(job, "limit_sec", 0),
                        COMMON);
}

cubby_value *langbot_exec_wrap(struct sandbox *sandbox, const cubby_value *parameters,
                               const cubby_value *job) {
    const char *command = cubby_get_string(parameters, "command", "");
    if (parameters && cubby_text_trim(cubby_text_of(command)).size == 0) {
        return cubby_value_ref(parameters); /* For LangBot to refuse. */
    }
    /* In braces, since a runtime may put `cd FOLDER &&` in front. */
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&script, "{ ");
    int64_t seconds = MAX_EXEC_SEC;
    if (parameters) {
        cubby_buffer_append_string(&script, "cubby_command=");
        cubby_buffer_append_quoted(&script, cubby_text_of(command));
        cubby_buffer_append_string(&script, "\n");
        if (!cubby_get_path(parameters, "env.TZ")) {
            append_zone(&script, &sandbox->box->link->zone);
        }
        /* For a command that gets no supervisor. */
        seconds = cubby_get_int(job, "limit_sec", 0) + 5;
    }
    cubby_value *wrapped = parameters ? cubby_value_copy(parameters) : cubby_object();
    cubby_value *env = CUBBY_OBJECT_OF({"CUBBY_SCREEN", cubby_string("1")});
    cubby_object_merge(env, cubby_get(parameters, "env"));
    cubby_object_set_take(wrapped, "env", env);
    append_job(&script, job);
    /* Only Cubby's box service gives a chat its own workspace, and it needs no kit for this. */
    sandbox->kit_sent_for_exec |= sandbox->box->own_workspace;
    langbot_kit_append(&script, wrapped, &sandbox->kit_sent_for_exec);
    cubby_buffer_printf(&script, "%s%s}", cubby_get_bool(job, "stop", false) ? STOP : "",
                        parameters ? START : FOLLOW);
    cubby_object_set_take(wrapped, "command", cubby_string_take(&script));
    cubby_object_set_take(wrapped, "timeout_sec",
                          cubby_int(seconds < MAX_EXEC_SEC ? seconds : MAX_EXEC_SEC));
    return wrapped;
}

/* The result that the command would have had in one `exec`. */
static cubby_value *followed_result(const cubby_value *result) {
    cubby_text out = cubby_get_text(result, "stdout");
    cubby_text state = {out.data, strcspn(out.data, "\n")};
    size_t skipped = state.size + (state.size < out.size);
    char *end = NULL;
    long code = strtol(state.data, &end, 10);
    bool completed = state.size > 0 && end == state.data + state.size;
    bool running = cubby_text_equals(state, "running"),
         late = cubby_text_equals(state, "timed_out");
    const char *status = completed                             ? "completed"
                         : running                             ? "running"
                         : late                                ? "timed_out"
                         : cubby_text_equals(state, "stopped") ? "stopped"
                                                               : "lost";
    return CUBBY_OBJECT_OF(
        {"ok", cubby_bool(running || (completed && code == 0))}, {"status", cubby_string(status)},
        {"exit_code", completed ? cubby_int(code)
                      : late    ? cubby_null()
                                : NULL},
        {"notice", late ? cubby_string("The command timed out, and was killed.") : NULL},
        {"stdout", cubby_string_text((cubby_text){out.data + skipped, out.size - skipped})},
        {"stderr", cubby_string_text(cubby_get_text(result, "stderr"))});
}

cubby_value *langbot_exec_result(const cubby_value *result, const cubby_value *job, bool started) {
    bool asks = cubby_get_int(result, "exit_code", 0) == ASK_CODE;
    if (started && asks) {
        return CUBBY_OBJECT_OF({"ok", cubby_bool(true)}, {"status", cubby_string("running")});
    }
    if (!started && !asks) {
        return NULL;
    }
    bool out = cubby_get_bool(result, "stdout_truncated", false);
    bool err = cubby_get_bool(result, "stderr_truncated", false);
    cubby_value *told = started ? cubby_value_copy(result) : followed_result(result);
    if (out || err) {
        CUBBY_AUTO_VALUE cubby_value *folder =
            cubby_string_printf(OUTPUT_FOLDER "/run-%s", cubby_get_string(job, "name", ""));
        const char *path = cubby_as_string(folder, ""),
                   *first = cubby_get_string(told, "notice", "");
        CUBBY_AUTO_BUFFER cubby_buffer notice = cubby_buffer_init(1024);
        cubby_buffer_printf(&notice, "%s%sOutput was cut. All of it, up to 8 MiB, is in %s/%s",
                            first, *first ? " " : "", path, out ? "stdout" : "stderr");
        if (out && err) {
            cubby_buffer_printf(&notice, " and %s/stderr", path);
        }
        cubby_buffer_append_string(
            &notice, " for a while, if the disk had room. Use read, or search it with exec.");
        cubby_object_set_take(told, "notice", cubby_string_take(&notice));
    }
    return told;
}
