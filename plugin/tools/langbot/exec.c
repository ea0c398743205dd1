/* Wraps a command in a POSIX shell script. The command stands first and unescaped but for its
 * quotes, because LangBot logs the start of a script and looks in it for the paths of skills. */
#include "plugin/tools/langbot/exec.h"

#include <cubby/encoding.h>

/* - The command reaches bash on a pipe: an argument is limited to 128 KiB, and `pkill -f` would
 *   find it.
 * - The call's own PATH may lack the programs that the wrapper needs.
 * - Output passes through `tee`, so a timeout loses none, and nor does a full disk.
 * - A job in the background can hold the pipes open, so the wait for `tee` is bounded.
 * - `ulimit -f` counts blocks of 512 bytes. A low one means that the box is short of disk, and what
 *   it may still write is for the command. */
static const char WRAPPER[] =
    "cubby_path=$PATH PATH=/usr/local/bin:/usr/bin:/bin:$PATH\n"
    "cubby_run() {\n"
    "  cubby_shell=$(command -v bash || command -v sh) cubby_cat=$(command -v cat)\n"
    "  printf %s \"$cubby_command\" |\n"
    "    PATH=$cubby_path \"$cubby_shell\" -c \"eval \\\"\\$('$cubby_cat')\\\" </dev/null\"\n"
    "}\n"
    "cubby_copy() { trap '' XFSZ; ulimit -f 16384; exec tee \"$1\"; }\n"
    "cubby_room=$(ulimit -f)\n"
    "{ { [ $cubby_room = unlimited ] || [ $cubby_room -gt 32768 ]; } &&\n"
    "  mkdir -pm 700 \"$cubby_out\" && mkfifo \"$cubby_out/1\" \"$cubby_out/2\"; } 2>/dev/null ||\n"
    "  { cubby_run; exit; }\n"
    "cubby_copy \"$cubby_out/stdout\" <\"$cubby_out/1\" 2>/dev/null & cubby_1=$!\n"
    "cubby_copy \"$cubby_out/stderr\" <\"$cubby_out/2\" >&2 2>/dev/null & cubby_2=$!\n"
    "cubby_run >\"$cubby_out/1\" 2>\"$cubby_out/2\"\n"
    "cubby_status=$? cubby_waits=0\n"
    "exec 2>/dev/null\n"
    "rm -f \"$cubby_out/1\" \"$cubby_out/2\"\n"
    "while { kill -0 $cubby_1 || kill -0 $cubby_2; } && [ $((cubby_waits += 1)) -le 30 ]; do\n"
    "  sleep 0.01\n"
    "done\n"
    "if [ -z \"$(find \"$cubby_out\" -type f -size +3000c)\" ]; then rm -rf \"$cubby_out\"\n"
    "else ls -dt \"${cubby_out%/*}\"/run-* | tail -n +9 | xargs rm -rf\n"
    "fi\n"
    "exit $cubby_status\n";

/* An image may have no zone files, and every program would then take a zone's name for UTC. */
static void append_zone(cubby_buffer *script, const struct zone *zone) {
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

cubby_value *langbot_exec_wrap(const cubby_value *parameters, const struct zone *zone,
                               cubby_value **folder) {
    const char *command = cubby_get_string(parameters, "command", "");
    if (cubby_text_trim(cubby_text_of(command)).size == 0) {
        return cubby_value_ref(parameters);
    }
    char name[9];
    cubby_random_hex(name, sizeof name);
    *folder = cubby_string_printf(LANGBOT_OUTPUT_ROOT "run-%s", name);

    /* In braces, since a runtime may put `cd FOLDER &&` in front. */
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&script, "{ cubby_command=");
    cubby_buffer_append_quoted(&script, cubby_text_of(command));
    cubby_buffer_printf(&script, "\ncubby_out=%s\n", cubby_as_string(*folder, ""));
    if (!cubby_get_path(parameters, "env.TZ")) {
        append_zone(&script, zone);
    }
    cubby_buffer_printf(&script, "%s}", WRAPPER);
    cubby_value *wrapped = cubby_value_copy(parameters);
    cubby_object_set_take(wrapped, "command", cubby_string_take(&script));
    return wrapped;
}

cubby_value *langbot_exec_result(const cubby_value *result, const cubby_value *folder) {
    bool out = cubby_get_bool(result, "stdout_truncated", false);
    bool err = cubby_get_bool(result, "stderr_truncated", false);
    cubby_value *told = cubby_value_copy(result);
    if (folder && (out || err)) {
        const char *path = cubby_as_string(folder, "");
        CUBBY_AUTO_BUFFER cubby_buffer notice = cubby_buffer_init(1024);
        cubby_buffer_printf(&notice, "Output was cut. All of it, up to 8 MiB, is in %s/%s", path,
                            out ? "stdout" : "stderr");
        if (out && err) {
            cubby_buffer_printf(&notice, " and %s/stderr", path);
        }
        cubby_buffer_append_string(
            &notice, " for a while, if the disk had room. Use read, or search it with exec.");
        cubby_object_set_take(told, "notice", cubby_string_take(&notice));
    }
    return told;
}
