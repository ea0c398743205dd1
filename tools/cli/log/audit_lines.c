/* The service sees commands, and who began a turn of Cubby's agent. It never sees a message. */
#include "tools/cli/log/audit_lines.h"

#include "box/doors/langbot/chats.h"
#include "tools/cli/box_labels.h"
#include "tools/host/store/name_choice.h"

#include <stdio.h>
#include <string.h>

#define ACCOUNT "langbot"
#define GOES_ON 213 /* The exit code with which the agent's script leaves a command running. */

typedef void record_reader(void *user, const cubby_value *record);

static void file_clear(FILE **file) {
    if (*file) {
        (void)fclose(*file);
    }
}

/* A line that a crash has torn is passed over. */
static int read_file(const char *path, const char *box, record_reader *read, void *user,
                     cubby_error *error) {
    CUBBY_CLEANUP(file_clear) FILE *file = fopen(path, "re");
    if (!file) {
        return errno == ENOENT ? 0 : cubby_fail_errno(error, "cannot open %s", path);
    }
    CUBBY_AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0;) {
        CUBBY_AUTO_VALUE cubby_value *record = NULL;
        if (strstr(line, box)) {
            cubby_json_parse((cubby_text){line, (size_t)size}, &record, NULL);
        }
        const cubby_value *where = cubby_get(record, "box");
        if (cubby_text_equals(cubby_get_text(where, "door"), ACCOUNT) &&
            cubby_text_starts_with(cubby_get_text(where, "name"), box)) {
            read(user, record);
        }
    }
    return ferror(file) ? cubby_fail_errno(error, "cannot read %s", path) : 0;
}

/* Gives the records of the boxes whose names start with `box`, oldest first. */
static int read_records(const char *state_dir, const char *box, record_reader *read, void *user,
                        cubby_error *error) {
    static const char *const names[] = {"audit.log.1", "audit.log"};
    for (size_t i = 0; i < CUBBY_COUNT(names); i++) {
        CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/%s", state_dir, names[i]);
        CUBBY_TRY(read_file(cubby_as_string(path, ""), box, read, user, error));
    }
    return 0;
}

static bool is_event(const cubby_value *record, const char *event) {
    return cubby_text_equals(cubby_get_text(record, "event"), event);
}

static cubby_value *person_of(const cubby_value *record) {
    const char *id = cubby_get_string(record, "sender", "");
    return CUBBY_OBJECT_OF(
        {"account", cubby_string(ACCOUNT)}, {"id", cubby_string(id)},
        {"name", cubby_value_ref(cubby_get(record, "sender_name"))},
        {"shown", name_shown(cubby_get_text(record, "sender_name"), ACCOUNT, id)},
        {"key", cubby_string_printf(ACCOUNT ":%s", id)});
}

typedef struct survey {
    cubby_value *chats, *people; /* By something that tells them apart. */
} survey;

static cubby_value *unnamed_chat(const cubby_value *box) {
    const char *name = cubby_get_string(box, "name", "");
    return CUBBY_OBJECT_OF(
        {"account", cubby_string(ACCOUNT)}, {"id", cubby_string(name)},
        {"shown", name_shown(cubby_text_of(""), ACCOUNT, name)},
        {"key", cubby_value_ref(cubby_get(box, "id"))}, {"box", cubby_string(name)},
        {"tenant", cubby_value_ref(cubby_get(box, "tenant"))}, {"senders", cubby_object()});
}

static void survey_record(void *user, const cubby_value *record) {
    survey *self = user;
    const cubby_value *box = cubby_get(record, "box");
    CUBBY_AUTO_VALUE cubby_value *place = cubby_string_printf(
        "%s/%s", cubby_get_string(box, "name", ""), cubby_get_string(box, "tenant", ""));
    const cubby_value *known = cubby_get_text_key(self->chats, cubby_as_text(place));
    if (!is_event(record, "turn_started") && !cubby_get(record, "command")) {
        return;
    }
    cubby_value *chat = known ? cubby_value_copy(known) : unnamed_chat(box);
    if (is_event(record, "turn_started")) {
        CUBBY_AUTO_VALUE cubby_value *named = langbot_chat_item(cubby_get(record, "chat"));
        cubby_object_merge(chat, named);
        cubby_text sender = cubby_get_text(record, "sender");
        cubby_value *senders = cubby_value_copy(cubby_get(chat, "senders"));
        cubby_object_set_text_take(senders, sender, NULL);
        cubby_object_set_take(chat, "senders", senders);
        cubby_object_set_text_take(self->people, sender, person_of(record));
    }
    cubby_object_set_take(chat, "other_ids",
                          CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(box, "id")),
                                         cubby_value_ref(cubby_get(box, "name"))));
    cubby_object_set_take(chat, "latest_ms", cubby_value_ref(cubby_get(record, "time_ms")));
    cubby_object_set_text_take(self->chats, cubby_as_text(place), chat);
}

static void push_members(cubby_value *array, const cubby_value *object) {
    for (size_t i = 0; i < cubby_count(object); i++) {
        cubby_array_push_take(array, cubby_value_ref(cubby_at(object, i)));
    }
}

int audit_lines_survey(const char *state_dir, cubby_value *chats, cubby_value *people,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *by_box = cubby_object(), *by_id = cubby_object();
    CUBBY_TRY(read_records(state_dir, CHAT_PREFIX, survey_record, &(survey){by_box, by_id}, error));
    push_members(chats, by_box);
    push_members(people, by_id);
    return 0;
}

typedef struct reading {
    const cubby_value *chat;
    cubby_value *lines;
    cubby_value *turn;    /* The latest: {run_id, sender, person}. */
    cubby_value *running; /* {process: its line's index} */
} reading;

static void reading_clear(reading *self) {
    cubby_value_free(self->lines);
    cubby_value_free(self->turn);
    cubby_value_free(self->running);
}

static void end_line(reading *self, const char *process, const cubby_value *record) {
    int64_t index = cubby_get_int(self->running, process, -1);
    if (index < 0) {
        return;
    }
    cubby_value *line = cubby_value_copy(cubby_at(self->lines, (size_t)index));
    int64_t code = cubby_get_int(record, "exit_code", 0);
    const char *end = cubby_get_string(record, "end", "");
    bool exited = strcmp(end, "exited") == 0,
         goes_on = code == GOES_ON && cubby_get(line, "run_id");
    const char *status = !exited   ? (strcmp(end, "killed") == 0 ? "stopped" : end)
                         : goes_on ? "running"
                         : code    ? "failed"
                                   : "completed";
    cubby_object_set_take(line, "status", cubby_string(status));
    if (exited && !goes_on) {
        cubby_object_set_take(line, "exit_code", cubby_int(code));
    }
    if (!goes_on) {
        cubby_object_set_take(line, "ended_at_ms", cubby_value_ref(cubby_get(record, "time_ms")));
    }
    cubby_array_set_take(self->lines, (size_t)index, line);
    cubby_object_remove(self->running, process);
}

/* A command with no `purpose` is not the agent's, and so is of no turn. */
static cubby_value *command_line_of(const reading *self, const cubby_value *record) {
    const char *purpose = cubby_get_string(record, "purpose", NULL);
    bool is_own = purpose && strcmp(purpose, "housekeeping") == 0,
         is_file = is_event(record, "file_used");
    cubby_value *line = CUBBY_OBJECT_OF(
        {"kind", cubby_string("tool")},
        {"tool", cubby_string(is_file              ? "file"
                              : purpose && !is_own ? purpose
                                                   : "exec")},
        {"arguments", CUBBY_OBJECT_OF({"command", cubby_value_ref(cubby_get(record, "command"))})},
        {"housekeeping", is_own ? cubby_bool(true) : NULL},
        {"status", is_event(record, "process_started") ? NULL : cubby_string("unknown")});
    cubby_object_merge(line, purpose ? self->turn : NULL);
    return line;
}

static void read_record(void *user, const cubby_value *record) {
    reading *self = user;
    if (!cubby_value_equals(cubby_get_path(record, "box.tenant"),
                            cubby_get(self->chat, "tenant"))) {
        return;
    }
    char process[32];
    snprintf(process, sizeof process, "%lld", (long long)cubby_get_int(record, "process", 0));
    CUBBY_AUTO_VALUE cubby_value *line = NULL;
    if (is_event(record, "turn_started")) {
        CUBBY_AUTO_VALUE cubby_value *person = person_of(record);
        cubby_value_free(self->turn);
        self->turn = CUBBY_OBJECT_OF({"run_id", cubby_value_ref(cubby_get(record, "run_id"))},
                                     {"sender", cubby_value_ref(cubby_get(person, "id"))},
                                     {"person", cubby_value_ref(cubby_get(person, "shown"))});
        line = cubby_value_copy(self->turn);
        cubby_object_set_take(line, "kind", cubby_string("turn"));
    } else if (is_event(record, "process_ended")) {
        end_line(self, process, record);
    } else if (cubby_get(record, "command")) {
        line = command_line_of(self, record);
    }
    if (is_event(record, "process_started")) {
        cubby_object_set_take(self->running, process, cubby_int((int64_t)cubby_count(self->lines)));
    }
    if (line) {
        cubby_object_set_take(line, "at_ms", cubby_value_ref(cubby_get(record, "time_ms")));
        cubby_array_push_take(self->lines, CUBBY_MOVE(line));
    }
}

int audit_lines_read(const char *state_dir, const cubby_value *chat, cubby_value **lines,
                     cubby_error *error) {
    CUBBY_CLEANUP(reading_clear) reading self = {chat, cubby_array(), NULL, cubby_object()};
    CUBBY_TRY(
        read_records(state_dir, cubby_get_string(chat, "box", ""), read_record, &self, error));
    *lines = CUBBY_MOVE(self.lines);
    return 0;
}
