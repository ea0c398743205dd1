/* Many models write `... &` whatever they are offered, and then promise to report back. */
#include "plugin/commands/background.h"

#include <string.h>

static const char DESCRIPTION[] = "True for work that takes minutes, but not for a server. Then "
                                  "answer at once: you get a new turn when it ends.";

/* The script's status becomes that of the last thing that it started. */
static const char BEFORE[] = "disown() { :; }; ";
static const char AFTER[] =
    "\ns=$?; if [ -n \"$!\" ]; then trap 'exit 0' USR1; wait $!; s=$?; wait; fi; exit $s # ";

/* The waiting shell has the job's name in its arguments, and leads a session. If a process in that
 * session listens on a TCP port, this ends the shell alone. */
static const char RELEASE_SERVER[] =
    "ports=$(awk '$4 == \"0A\" { print \"socket:[\" $10 \"]\" }' /proc/net/tcp*)\n"
    "[ -n \"$ports\" ] && cd /proc || exit 1\n"
    "for shell in $(grep -ls \"$name\" [0-9]*/cmdline); do\n"
    "  for each in $(grep -ls \") . [0-9]* [0-9]* ${shell%/*} \" [0-9]*/stat); do\n"
    "    ls -l ${each%/*}/fd | grep -qF \"$ports\" && kill -USR1 ${shell%/*} && exit 0\n"
    "  done\n"
    "done\n"
    "exit 1";

static cubby_value *with_parameter(const cubby_value *tool) {
    cubby_value *changed = cubby_value_copy(tool);
    cubby_value *schema = cubby_value_copy(cubby_get(tool, "parameters"));
    cubby_value *properties = cubby_value_copy(cubby_get(schema, "properties"));
    cubby_object_set_take(properties, BACKGROUND_PARAMETER,
                          CUBBY_OBJECT_OF({"type", cubby_string("boolean")},
                                          {"description", cubby_string(DESCRIPTION)}));
    cubby_object_set_take(schema, "properties", properties);
    cubby_object_set_take(changed, "parameters", schema);
    return changed;
}

void background_offer(struct catalog *catalog) {
    const cubby_value *exec = cubby_get(catalog->by_name, "exec");
    if (!cubby_get_bool(exec, "in_box", false)) {
        return;
    }
    cubby_object_set_take(catalog->by_name, "exec", with_parameter(exec));
    for (size_t i = 0; i < cubby_count(catalog->offered); i++) {
        const cubby_value *tool = cubby_at(catalog->offered, i);
        if (cubby_text_equals(cubby_get_text(tool, "name"), "exec")) {
            cubby_array_set_take(catalog->offered, i, with_parameter(tool));
        }
    }
}

/* What may follow the `&` without being the point of the script. */
static bool is_afterthought(cubby_text statement) {
    static const char *const starts[] = {"echo", "printf ", "disown", "jobs", "#",     "sleep ",
                                         "cat ", "head ",   "tail ",  "ps ",  "pgrep "};
    bool is_one = statement.size == 0 || cubby_text_ends_with(statement, "=$!");
    for (size_t i = 0; i < CUBBY_COUNT(starts); i++) {
        is_one |= cubby_text_starts_with(statement, starts[i]);
    }
    return is_one;
}

/* Not one of &&, >&, <&, |& and &>. */
static bool is_lone_ampersand(cubby_text script, size_t at) {
    int before = at > 0 ? (unsigned char)script.data[at - 1] : ' ';
    int after = at + 1 < script.size ? (unsigned char)script.data[at + 1] : ' ';
    return script.data[at] == '&' && !strchr("&><|", before) && !strchr("&>", after);
}

bool background_is_left_by(cubby_text script) {
    bool is_left = false;
    int quote = 0;
    for (size_t at = 0, start = 0; at <= script.size; at++) {
        int next = at < script.size ? (unsigned char)script.data[at] : '\n';
        if (next == '\\' && quote != '\'' && at + 1 < script.size) {
            at++;
        } else if (quote) {
            quote = next == quote ? '\0' : quote;
        } else if (next == '#' && (at == 0 || strchr(" \t\n", script.data[at - 1]))) {
            const char *end = memchr(script.data + at, '\n', script.size - at);
            at = (end ? (size_t)(end - script.data) : script.size) - 1;
        } else if (next == '"' || next == '\'') {
            quote = next;
        } else if (next == '\n' || next == ';' ||
                   (next == '&' && at + 1 < script.size && script.data[at + 1] == '&')) {
            is_left &=
                is_afterthought(cubby_text_trim((cubby_text){script.data + start, at - start}));
            at += next == '&';
            start = at + 1;
        } else if (is_lone_ampersand(script, at)) {
            is_left = true;
            start = at + 1;
        }
    }
    return is_left && !quote;
}

static bool has_word(cubby_text script, const char *word) {
    return memmem(script.data, script.size, word, strlen(word)) != NULL;
}

bool background_may_be_left_by(cubby_text script) {
    return background_is_left_by(script) || has_word(script, "nohup ");
}

cubby_value *background_parameters(const cubby_value *parameters, const char *name) {
    cubby_text script = cubby_get_text(parameters, "command");
    bool is_asked = cubby_get_bool(parameters, BACKGROUND_PARAMETER, false);
    bool waits = background_is_left_by(script);
    if (!is_asked && !waits) {
        return NULL;
    }
    cubby_value *changed = cubby_value_copy(parameters);
    cubby_object_remove(changed, BACKGROUND_PARAMETER);
    if (waits) {
        CUBBY_AUTO_BUFFER cubby_buffer whole = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
        cubby_buffer_append_string(&whole, has_word(script, "disown") ? BEFORE : "");
        cubby_buffer_append_text(&whole, script);
        cubby_buffer_printf(&whole, "%s%s", AFTER, name);
        cubby_object_set_take(changed, "command", cubby_string_take(&whole));
    }
    return changed;
}

void background_append_release(cubby_buffer *script, cubby_text name) {
    cubby_buffer_append_string(script, "name=");
    cubby_buffer_append_quoted(script, name);
    cubby_buffer_printf(script, "\n%s", RELEASE_SERVER);
}
