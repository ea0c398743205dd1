/* The log is made of what the host is asked to do, and never of what a plugin says that it did. A
 * call's line is stored before the call is served, so it outlives a kill. */
#include "tools/host/turn/log.h"

#include "tools/host/internal.h"
#include "tools/host/store/log_lines.h"
#include "tools/host/store/names.h"
#include "tools/host/turn/words.h"
#include "tools/host/wake.h"

#include <ctype.h>
#include <cubby/log.h>
#include <stdatomic.h>
#include <string.h>

enum {
    MAX_TEXT_BYTES = 16 << 10, /* Of a message, or of a call's long arguments together. */
    MAX_ANSWER_BYTES = 2 << 10,
    MAX_SHORT_BYTES = 256, /* Of a name, an error, or an argument that counts as short. */
    MAX_ARGUMENTS = 32,
    MAX_FILES = 100,
};

/* A call and its reply are told on one thread, and so are a turn's context and its outcome. */
static _Thread_local int64_t call_seq;
static _Thread_local const host_turn *asked_turn;

static int start(void *user, host *host, cubby_error *error) {
    const log_settings *settings = user;
    /* The limits may be lower than last time. On a full disk, the bot starts all the same. */
    if (settings->keep_ms > 0) {
        log_lines_expire(host->database, cubby_epoch_ms() - settings->keep_ms, error);
    }
    if (settings->max_bytes > 0) {
        log_lines_trim(host->database, false, settings->max_bytes, error);
    }
    return 0;
}

static const host_extension_type type = {.start = start, .close = free};

int log_configure(host_extensions *extensions, log_settings settings, cubby_error *error) {
    log_settings *kept = malloc(sizeof *kept);
    if (!kept) {
        return cubby_fail_memory(error);
    }
    *kept = settings;
    host_extensions_add(extensions, (host_extension){&type, kept});
    return 0;
}

static log_settings settings_of(const host *host) {
    const log_settings *given = host_extension_find(host, &type);
    return given ? *given : (log_settings){LOG_USUAL_BYTES};
}

/* Both ends are kept, since a script's last line is often the one that acts. */
static cubby_value *cut(cubby_text text, size_t max_bytes) {
    if (text.size <= max_bytes) {
        return cubby_string_text(text);
    }
    cubby_text head = cubby_text_head_bytes(text, max_bytes - max_bytes / 4);
    cubby_text tail = cubby_text_tail_bytes(text, max_bytes / 4);
    cubby_buffer kept = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&kept, head);
    cubby_buffer_printf(&kept, " [%zu bytes left out] ", text.size - head.size - tail.size);
    cubby_buffer_append_text(&kept, tail);
    return cubby_string_take(&kept);
}

/* A model can read a key from its box, and write it out in its next command. The name that takes
 * its place hides nothing from the operator, who gave both. `turn` may be NULL. */
static cubby_value *kept_text(const host *host, const host_turn *turn, cubby_text text,
                              size_t max_bytes) {
    CUBBY_AUTO_VALUE cubby_value *half = scope_mask(host->options.variables, text);
    CUBBY_AUTO_VALUE cubby_value *masked =
        scope_mask(turn ? scope_box_of(turn).variables : NULL, cubby_as_text(half));
    return cut(cubby_as_text(masked), max_bytes);
}

static cubby_value *text_of(const cubby_value *value) {
    return cubby_value_is(value, CUBBY_STRING) ? cubby_value_ref(value) : cubby_json_string(value);
}

/* As in `password`, `newPassword` or `X-Api-Key`, but not `max_tokens`. */
static bool names_secret(cubby_text key) {
    static const char *const endings[] = {
        "password",   "passwd",    "passphrase", "secret",        "token",      "apikey",
        "privatekey", "secretkey", "accesskey",  "authorization", "credential", "credentials"};
    CUBBY_AUTO_BUFFER cubby_buffer letters = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < key.size; i++) {
        unsigned char byte = (unsigned char)tolower((unsigned char)key.data[i]);
        cubby_buffer_append(&letters, &byte, isalpha(byte) != 0);
    }
    bool names = false;
    for (size_t i = 0; i < CUBBY_COUNT(endings); i++) {
        names |= cubby_text_ends_with(cubby_buffer_text(&letters), endings[i]);
    }
    return names;
}

static cubby_value *without_secrets(const cubby_value *value) {
    bool is_object = cubby_value_is(value, CUBBY_OBJECT);
    if (!is_object && !cubby_value_is(value, CUBBY_ARRAY)) {
        return cubby_value_ref(value);
    }
    cubby_value *kept = is_object ? cubby_object() : cubby_array();
    for (size_t i = 0; i < cubby_count(value); i++) {
        if (is_object) {
            cubby_text key = cubby_key_at(value, i);
            cubby_object_set_text_take(kept, key,
                                       names_secret(key) ? cubby_string("[masked]")
                                                         : without_secrets(cubby_at(value, i)));
        } else {
            cubby_array_push_take(kept, without_secrets(cubby_at(value, i)));
        }
    }
    return kept;
}

/* A value that is no string stays as it is, unless it had to be cut or masked. */
static cubby_value *arguments_of(const host_turn *turn, const cubby_value *given) {
    CUBBY_AUTO_VALUE cubby_value *named =
        cubby_value_is(given, CUBBY_OBJECT) && cubby_count(given) <= MAX_ARGUMENTS
            ? cubby_value_ref(given)
            : CUBBY_OBJECT_OF({"arguments", cubby_value_ref(given)});
    CUBBY_AUTO_VALUE cubby_value *texts = cubby_array();
    size_t long_ones = 0;
    for (size_t i = 0; i < cubby_count(named); i++) {
        cubby_array_push_take(texts, text_of(cubby_at(named, i)));
        long_ones += cubby_as_text(cubby_at(texts, i)).size > MAX_SHORT_BYTES;
    }
    cubby_value *arguments = cubby_object();
    for (size_t i = 0; i < cubby_count(named); i++) {
        const cubby_value *text = cubby_at(texts, i);
        CUBBY_AUTO_VALUE cubby_value *key = cut(cubby_key_at(named, i), MAX_SHORT_BYTES);
        CUBBY_AUTO_VALUE cubby_value *kept =
            kept_text(turn->host, turn, cubby_as_text(text), MAX_TEXT_BYTES / (long_ones ?: 1));
        cubby_object_set_text_take(
            arguments, cubby_as_text(key),
            cubby_value_ref(cubby_value_equals(kept, text) ? cubby_at(named, i) : kept));
    }
    return arguments;
}

/* A turn goes on without its log, as on a full disk. Gives the line's `seq`, or 0. */
static int64_t store_take(host *host, const cubby_value *address, cubby_value *columns,
                          cubby_value *entry) {
    static atomic_bool is_failing;
    const char *thread = address_chat(address).thread;
    if (thread) {
        cubby_object_set_take(entry, "thread", cubby_string(thread));
    }
    CUBBY_AUTO_VALUE cubby_value *line = columns;
    cubby_object_set_take(line, "entry", entry);
    int64_t seq = 0;
    cubby_error error;
    bool failed =
        log_lines_add(host->database, address, line, settings_of(host).max_bytes, &seq, &error) < 0;
    if (!atomic_exchange(&is_failing, failed) && failed) {
        cubby_log(CUBBY_LOG_WARNING, "the chats' log is losing lines: %s", error.message);
    }
    return seq;
}

static int64_t add_take(host_turn *turn, const char *sender, const char *job, cubby_value *entry) {
    return store_take(turn->host, turn->chat->address,
                      CUBBY_OBJECT_OF({"sender", cubby_string(sender)},
                                      {"run_id", cubby_string(turn->id)},
                                      {"job", cubby_string(job)}),
                      entry);
}

void log_chat_command(host *host, const host_message *message, cubby_text text, const char *about) {
    if (settings_of(host).max_bytes == 0) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *address = address_of(&message->chat, NULL);
    names_note(host->database, message);
    store_take(
        host, address,
        CUBBY_OBJECT_OF({"sender", cubby_string(host_message_sender(message))},
                        {"run_id", cubby_null()}, {"job", cubby_null()}),
        CUBBY_OBJECT_OF({"kind", cubby_string("command")},
                        {"text", kept_text(host, NULL, cubby_text_trim(text), MAX_SHORT_BYTES)},
                        {"about", about ? cubby_string(about) : NULL}));
}

/* [{name, size}], or NULL for none. */
static cubby_value *files_of(const cubby_value *given) {
    cubby_value *files = cubby_count(given) > 0 ? cubby_array() : NULL;
    for (size_t i = 0; i < cubby_count(given) && i < MAX_FILES; i++) {
        const cubby_value *file = cubby_at(given, i);
        const cubby_value *name = cubby_get(file, "name") ?: cubby_get(file, "path");
        int64_t size = cubby_get_int(file, "size", -1);
        cubby_array_push_take(files,
                              CUBBY_OBJECT_OF({"name", cut(cubby_as_text(name), MAX_SHORT_BYTES)},
                                              {"size", size < 0 ? NULL : cubby_int(size)}));
    }
    return files;
}

/* What they quote or overheard is somebody else's, and would stay when that person is forgotten. */
static cubby_value *own_words(const cubby_value *parts) {
    cubby_buffer words = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(parts); i++) {
        const cubby_value *part = cubby_at(parts, i);
        if (!cubby_get(part, "quote") && !cubby_get(part, "overheard") &&
            !cubby_get(part, "remark")) {
            cubby_buffer_append_text(&words, cubby_get_text(part, "text"));
        }
    }
    return cubby_string_take(&words);
}

static void add_message(host_turn *turn, const char *kind, const char *sender,
                        const cubby_value *text, const cubby_value *attachments) {
    add_take(
        turn, sender, NULL,
        CUBBY_OBJECT_OF({"kind", cubby_string(kind)},
                        {"text", kept_text(turn->host, turn, cubby_text_trim(cubby_as_text(text)),
                                           MAX_TEXT_BYTES)},
                        {"files", files_of(attachments)}));
}

/* `context` is NULL for a turn that never began, such as one that was refused. */
static void add_start(host_turn *turn, const cubby_value *context) {
    static const char *const kinds[] = {
        [WAKE_NONE] = "message", [WAKE_JOB] = "job", [WAKE_SCHEDULE] = "schedule"};
    wake_kind woken = host_turn_wake_kind(turn);
    CUBBY_AUTO_VALUE cubby_value *words =
        context ? cubby_value_ref(turn->words) : words_of(turn->message);
    CUBBY_AUTO_VALUE cubby_value *text = woken == WAKE_NONE
                                             ? own_words(cubby_get(words, "parts"))
                                             : cubby_value_ref(cubby_get(turn->message, "text"));
    add_message(turn, kinds[woken], turn->sender, text,
                cubby_get(context ? cubby_get(context, "input") : turn->message, "attachments"));
}

static void add_steering(host_turn *turn, const cubby_value *items) {
    for (size_t i = 0; i < cubby_count(items); i++) {
        const cubby_value *item = cubby_at(items, i);
        CUBBY_AUTO_VALUE cubby_value *text = own_words(cubby_get_path(item, "input.contents"));
        add_message(turn, "steering", cubby_as_string(cubby_get_path(item, "actor.actor_id"), NULL),
                    text, cubby_get_path(item, "input.attachments"));
    }
}

/* Such a call starts nothing, whatever arguments it has. */
static bool only_follows_job(const host_turn *turn, const cubby_value *data) {
    const cubby_value *job = cubby_get(data, "job");
    const char *tool = cubby_get_string(data, "tool_name", "");
    return job && !cubby_get(job, "limit_sec") && !cubby_get(turn->offered, tool) &&
           strcmp(tool, CHAT_FILE_TOOL) != 0 && strcmp(tool, "event_reply") != 0;
}

static const char *job_of(const cubby_value *data) {
    const char *name = cubby_as_string(cubby_get_path(data, "job.name"), NULL);
    return name && strlen(name) <= MAX_SHORT_BYTES ? name : NULL;
}

/* Housekeeping is stored like any call. Only Cubby's agent is believed that a call is its own, and
 * a model has no say in that. */
static void add_call(host_turn *turn, const cubby_value *data) {
    const host_options *options = &turn->host->options;
    bool is_own =
        cubby_get_bool(data, "housekeeping", false) && !options->plugin && !options->listen;
    /* Not for the box's tools, where a variable with such a name could hold a command. */
    const cubby_value *given = cubby_get(data, "parameters");
    CUBBY_AUTO_VALUE cubby_value *shown =
        cubby_get_text_key(turn->offered, cubby_get_text(data, "tool_name"))
            ? without_secrets(given)
            : cubby_value_ref(given);
    call_seq =
        add_take(turn, turn->sender, job_of(data),
                 CUBBY_OBJECT_OF({"kind", cubby_string("tool")},
                                 {"tool", cut(cubby_get_text(data, "tool_name"), MAX_SHORT_BYTES)},
                                 {"arguments", arguments_of(turn, shown)},
                                 {"housekeeping", is_own ? cubby_bool(true) : NULL}));
}

/* {status, exit_code, error} of a tool's result, or of the failure in its place. No output is kept.
 */
static cubby_value *ending_of(const host *host, const host_turn *turn, const cubby_value *result,
                              cubby_text failure) {
    static const char *const statuses[] = {"running", "stopped", "lost", "timed_out", "rejected"};
    const cubby_value *code = cubby_get(result, "exit_code");
    bool failed = failure.size > 0 || !cubby_get_bool(result, "ok", true);
    const char *status = failed ? "failed" : "completed";
    for (size_t i = 0; i < CUBBY_COUNT(statuses); i++) {
        status =
            cubby_text_equals(cubby_get_text(result, "status"), statuses[i]) ? statuses[i] : status;
    }
    cubby_text why = failure.size > 0 ? failure : cubby_get_text(result, "error");
    bool says_why = why.size > 0 && strcmp(status, "failed") == 0;
    return CUBBY_OBJECT_OF(
        {"status", cubby_string(status)},
        {"exit_code", cubby_value_is(code, CUBBY_INT) ? cubby_value_ref(code) : NULL},
        {"error", says_why ? kept_text(host, turn, why, MAX_SHORT_BYTES) : NULL});
}

/* Without the name of LangBot's exception. */
static cubby_text failure_of(const cubby_value *record) {
    const char *message = cubby_get_string(record, "error", ""), *colon = strstr(message, ": ");
    bool is_relayed = colon && cubby_text_starts_with(cubby_text_of(message), "ActionCall");
    return cubby_text_of(is_relayed ? colon + 2 : message);
}

/* A job goes on when a call about it fails or is given up, so only a result is its end. */
static void end_call(host_turn *turn, const cubby_value *record) {
    const cubby_value *data = cubby_get(record, "data");
    cubby_text failure = failure_of(record);
    bool follows = only_follows_job(turn, data);
    CUBBY_AUTO_VALUE cubby_value *ending =
        ending_of(turn->host, turn, cubby_get_path(record, "reply.result"), failure);
    bool is_final =
        !job_of(data) ||
        (failure.size == 0 && !cubby_text_equals(cubby_get_text(ending, "status"), "running"));
    CUBBY_AUTO_VALUE cubby_value *which =
        follows ? CUBBY_OBJECT_OF({"job", cubby_string(job_of(data))})
                : CUBBY_OBJECT_OF({"seq", cubby_int(call_seq)}, {"run_id", cubby_string(turn->id)});
    if (is_final || !follows) {
        log_lines_end(turn->host->database, turn->chat->address, which, ending, is_final, NULL);
    }
}

void log_job_ended(host *host, const cubby_value *address, const cubby_value *name,
                   const cubby_value *observation) {
    cubby_error error = {0};
    bool was_stopped = observation_check(observation, &error) == CUBBY_CANCELLED;
    CUBBY_AUTO_VALUE cubby_value *ending =
        was_stopped
            ? CUBBY_OBJECT_OF({"status", cubby_string("stopped")})
            : ending_of(host, NULL, cubby_get(observation, "result"), cubby_text_of(error.message));
    CUBBY_AUTO_VALUE cubby_value *which = CUBBY_OBJECT_OF({"job", cubby_value_ref(name)});
    if (settings_of(host).max_bytes > 0) {
        log_lines_end(host->database, address, which, ending, true, NULL);
    }
}

/* A reply lists all of the run's files that are not sent yet, so a line names the paths. */
static void add_export(host_turn *turn, const cubby_value *record) {
    const cubby_value *paths = cubby_get_path(record, "data.paths");
    const cubby_value *items = cubby_get_path(record, "reply.items");
    CUBBY_AUTO_VALUE cubby_value *files = cubby_array();
    for (size_t i = 0; i < cubby_count(paths) && i < MAX_FILES; i++) {
        const char *path = cubby_as_string(cubby_at(paths, i), ""), *slash = strrchr(path, '/');
        const cubby_value *size = NULL;
        for (size_t j = 0; slash && j < cubby_count(items); j++) {
            if (cubby_text_equals(cubby_get_text(cubby_at(items, j), "name"), slash + 1)) {
                size = cubby_get(cubby_at(items, j), "size");
            }
        }
        cubby_array_push_take(
            files, CUBBY_OBJECT_OF({"name", cubby_string(path)}, {"size", cubby_value_ref(size)}));
    }
    cubby_value *entry = ending_of(turn->host, turn, NULL, failure_of(record));
    cubby_object_set_take(entry, "kind", cubby_string("files"));
    cubby_object_set_take(entry, "files", files_of(files));
    add_take(turn, turn->sender, NULL, entry);
}

/* An answer that no model gave is a list such as that of /notes, with other people's words. */
static cubby_value *answer_of(const host_turn *turn, const cubby_value *outcome) {
    cubby_text text = cubby_text_trim(cubby_get_text(outcome, "text"));
    return text.size > 0 && turn->has_asked_model
               ? kept_text(turn->host, turn, text, MAX_ANSWER_BYTES)
               : NULL;
}

static void add_end(host_turn *turn, const cubby_value *outcome) {
    if (CUBBY_MOVE(asked_turn) != turn) {
        add_start(turn, NULL);
    }
    cubby_text why = cubby_as_text(cubby_get_path(outcome, "error.message"));
    add_take(turn, turn->sender, NULL,
             CUBBY_OBJECT_OF(
                 {"kind", cubby_string("end")},
                 {"status", cubby_value_ref(cubby_get(outcome, "status"))},
                 {"answer", answer_of(turn, outcome)},
                 {"error", why.size ? kept_text(turn->host, turn, why, MAX_SHORT_BYTES) : NULL}));
    int64_t keep_ms = settings_of(turn->host).keep_ms;
    if (keep_ms > 0) {
        log_lines_expire(turn->host->database, cubby_epoch_ms() - keep_ms, NULL);
    }
}

void log_observe(host *host, host_turn *turn, const char *kind, const cubby_value *record) {
    if (!turn || strcmp(kind, "event") == 0 || settings_of(host).max_bytes == 0) {
        return;
    }
    cubby_text action = cubby_get_text(record, "action");
    bool is_tool = cubby_text_equals(action, "call_tool"), is_reply = strcmp(kind, "reply") == 0;
    if (strcmp(kind, "context") == 0) {
        asked_turn = turn;
        add_start(turn, record);
    } else if (strcmp(kind, "outcome") == 0) {
        add_end(turn, record);
    } else if (is_tool && is_reply) {
        end_call(turn, record);
    } else if (is_tool && !only_follows_job(turn, cubby_get(record, "data"))) {
        add_call(turn, cubby_get(record, "data"));
    } else if (is_reply && cubby_text_equals(action, "steering_pull")) {
        add_steering(turn, cubby_get_path(record, "reply.items"));
    } else if (is_reply && cubby_text_equals(action, "export_box_files")) {
        add_export(turn, record);
    }
}
