/* `cubby log`: what a chat asked and ran. It only reads, so the bot may be running. */
#include "box/doors/langbot/chats.h"
#include "sdk/core/file.h"
#include "system/day.h"
#include "tools/cli/box_labels.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/flags/period.h"
#include "tools/cli/log/audit_lines.h"
#include "tools/cli/log/line_text.h"
#include "tools/host/store/daily_use.h"
#include "tools/host/store/log_lines.h"
#include "tools/host/store/name_choice.h"
#include "tools/host/store/names.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define FLUSH_BYTES (64 << 10)

typedef struct log_command {
    const char *person, *since;
    int64_t last;
    bool all, json;

    const char *state_dir;
    database *database; /* NULL if the folder has none. */
    cubby_value *chats, *people;
    cubby_value *asker; /* --person's item. */
    cubby_value *zone;  /* The bot's, as for its schedules and `cubby usage`. May be NULL. */
    int64_t since_ms;

    cubby_buffer out;
    size_t shown, left_out;

    /* For the chat that is being read. */
    const cubby_value *chat;
    cubby_value *turns; /* {turn: null} of those to show, in order; NULL for all. */
    bool has_heading;
} log_command;

static const flag log_flags[] = {
    {"person", FLAG_STRING, offsetof(log_command, person), "NAME",
     "Only the turns that this person began or wrote in, by name or id"},
    {"since", FLAG_STRING, offsetof(log_command, since), "WHEN",
     "Only from then on: 2h, today, 7d, 2027-01-04 or \"2027-01-04 09:30\""},
    {"last", FLAG_NUMBER, offsetof(log_command, last), "N", "Only a chat's last N turns; 0 is all"},
    {"all", FLAG_SWITCH, offsetof(log_command, all), NULL,
     "Also the calls that the agent makes for itself, and long arguments whole"},
    {"json", FLAG_SWITCH, offsetof(log_command, json), NULL,
     "Print an array of JSON objects, with all that --all shows"},
    {NULL},
};

static void log_command_clear(log_command *self) {
    database_close(self->database);
    cubby_value *owned[] = {self->chats, self->people, self->asker, self->zone, self->turns};
    for (size_t i = 0; i < CUBBY_COUNT(owned); i++) {
        cubby_value_free(owned[i]);
    }
    cubby_buffer_clear(&self->out);
}

static const char *zone_of(const log_command *self) {
    return cubby_as_string(self->zone, "");
}

static int flush(log_command *self, cubby_error *error) {
    CUBBY_TRY(cubby_buffer_check(&self->out, "a line of the log", error));
    CUBBY_TRY(fd_write_all(STDOUT_FILENO, cubby_buffer_text(&self->out), cubby_wait_forever(),
                           "the log", error));
    cubby_buffer_truncate(&self->out, 0);
    return 0;
}

/* A database from before the log is brought to this format, as the bot would do. */
static int open_database(log_command *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/chat/chat.db", self->state_dir);
    if (access(self->state_dir, F_OK) < 0) {
        return cubby_fail_errno(error, "name the state folder with --state: cannot open %s",
                                self->state_dir);
    }
    if (access(cubby_as_string(path, ""), F_OK) < 0 && errno == ENOENT) {
        return 0;
    }
    self->database = chats_open_as_is(self->state_dir);
    if (self->database &&
        database_run_take(self->database, "SELECT 1 FROM log LIMIT 0", NULL, NULL, NULL) == 0) {
        return 0;
    }
    database_clear(&self->database);
    return host_open_database(self->state_dir, &self->database, error);
}

static int survey(log_command *self, cubby_error *error) {
    CUBBY_TRY(self->database ? names_list_chats(self->database, &self->chats, error) : 0);
    CUBBY_TRY(self->database ? names_list_people(self->database, &self->people, error) : 0);
    self->chats = self->chats ?: cubby_array();
    self->people = self->people ?: cubby_array();
    return audit_lines_survey(self->state_dir, self->chats, self->people, error);
}

static bool is_langbots(const cubby_value *chat) {
    return cubby_get(chat, "box") != NULL;
}

static int64_t latest_ms_of(const log_command *self, const cubby_value *chat) {
    return is_langbots(chat) ? cubby_get_int(chat, "latest_ms", 0)
                             : log_lines_latest_ms(self->database, chat);
}

static void append_json(log_command *self, const cubby_value *object) {
    cubby_buffer_append_string(&self->out, self->shown ? ",\n" : "\n");
    cubby_json_write(&self->out, object, NULL);
}

static int by_latest(const void *left, const void *right) {
    int64_t first = cubby_get_int(*(cubby_value *const *)left, "latest_ms", 0);
    int64_t second = cubby_get_int(*(cubby_value *const *)right, "latest_ms", 0);
    return (first < second) - (first > second);
}

static int list_chats(log_command *self, cubby_error *error) {
    size_t count = cubby_count(self->chats);
    CUBBY_AUTO_VALUE cubby_value *rows = cubby_array();
    CUBBY_AUTO_FREE const cubby_value **order =
        (const cubby_value **)calloc(count + 1, sizeof *order);
    if (!order) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        const cubby_value *chat = cubby_at(self->chats, i);
        int64_t latest_ms = latest_ms_of(self, chat);
        cubby_array_push_take(
            rows, CUBBY_OBJECT_OF({"chat", cubby_value_ref(cubby_get(chat, "key"))},
                                  {"label", cubby_value_ref(cubby_get(chat, "shown"))},
                                  {"latest_ms", latest_ms ? cubby_int(latest_ms) : cubby_null()}));
        order[i] = cubby_at(rows, i);
    }
    qsort((void *)order, count, sizeof *order, by_latest);
    cubby_buffer_append_string(&self->out, self->json ? ""
                                           : count    ? "LAST LINE            CHAT\n"
                                                      : "No chat is recorded.\n");
    for (; self->shown < count; self->shown++) {
        const cubby_value *row = order[self->shown];
        int64_t latest_ms = cubby_get_int(row, "latest_ms", 0);
        CUBBY_AUTO_VALUE cubby_value *time =
            latest_ms ? line_time(zone_of(self), latest_ms) : cubby_string("-");
        if (self->json) {
            append_json(self, row);
        } else {
            cubby_buffer_printf(&self->out, "%-19s  %s\n", cubby_as_text(time).data,
                                cubby_get_string(row, "label", ""));
        }
    }
    return 0;
}

/* `turn` names the line's turn. A line that is of no turn counts as one. */
typedef int line_reader(log_command *self, const cubby_value *line, const char *turn,
                        cubby_error *error);

static int read_chat(log_command *self, line_reader *read, cubby_error *error) {
    size_t number = 0;
    for (int64_t place = 0;;) {
        CUBBY_AUTO_VALUE cubby_value *lines = NULL;
        CUBBY_TRY(is_langbots(self->chat)
                      ? audit_lines_read(self->state_dir, self->chat, &lines, error)
                      : log_lines_read(self->database, self->chat, &place, &lines, error));
        for (size_t i = 0; i < cubby_count(lines); i++) {
            const cubby_value *line = cubby_at(lines, i);
            int64_t at_ms = cubby_get_int(line, "at_ms", 0);
            char alone[32];
            snprintf(alone, sizeof alone, "%zu", number++);
            if (at_ms >= self->since_ms) {
                CUBBY_TRY(read(self, line, cubby_get_string(line, "run_id", alone), error));
            }
        }
        if (is_langbots(self->chat) || cubby_count(lines) == 0) {
            return 0;
        }
    }
}

static int choose_turn(log_command *self, const cubby_value *line, const char *turn,
                       cubby_error *error) {
    if (!self->asker ||
        cubby_value_equals(cubby_get(line, "sender"), cubby_get(self->asker, "id"))) {
        cubby_object_set_take(self->turns, turn, NULL);
    }
    return cubby_value_failed(self->turns) ? cubby_fail_memory(error) : 0;
}

static void keep_last_turns(log_command *self) {
    size_t count = cubby_count(self->turns);
    if (self->last > 0 && (size_t)self->last < count) {
        CUBBY_AUTO_VALUE cubby_value *all = self->turns;
        self->turns = cubby_object();
        for (size_t i = count - (size_t)self->last; i < count; i++) {
            cubby_object_set_text_take(self->turns, cubby_key_at(all, i), NULL);
        }
    }
}

static int show_line(log_command *self, const cubby_value *given, const char *turn,
                     cubby_error *error) {
    if (self->turns && !cubby_get(self->turns, turn)) {
        return 0;
    }
    if (!self->all && !self->json && cubby_get_bool(given, "housekeeping", false)) {
        self->left_out++;
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *line = cubby_value_copy(given);
    const char *sender = cubby_get_string(line, "sender", NULL);
    if (sender && !is_langbots(self->chat)) {
        cubby_object_set_take(
            line, "person",
            names_of_person(self->database, cubby_get_string(self->chat, "account", NULL), sender));
    }
    if (self->json) {
        cubby_object_set_take(line, "chat", cubby_value_ref(cubby_get(self->chat, "key")));
        append_json(self, line);
    } else {
        if (!self->has_heading) {
            cubby_buffer_printf(&self->out, "%s%s\n\n", self->shown ? "\n" : "",
                                cubby_get_string(self->chat, "shown", ""));
        }
        line_text_append(&self->out, line, zone_of(self), self->all);
    }
    self->has_heading = true;
    self->shown++;
    return self->out.size >= FLUSH_BYTES ? flush(self, error) : 0;
}

static bool is_of_account(const cubby_value *item, const cubby_value *other) {
    return cubby_value_equals(cubby_get(item, "account"), cubby_get(other, "account"));
}

static int show_chat(log_command *self, const cubby_value *chat, cubby_error *error) {
    const cubby_value *senders = cubby_get(chat, "senders");
    bool lacks_asker =
        self->asker &&
        (!is_of_account(chat, self->asker) ||
         (senders && !cubby_get_text_key(senders, cubby_get_text(self->asker, "id"))));
    if (lacks_asker || latest_ms_of(self, chat) < self->since_ms) {
        return 0;
    }
    self->chat = chat;
    self->has_heading = false;
    cubby_value_clear(&self->turns);
    if (self->asker || self->last > 0) {
        self->turns = cubby_object();
        CUBBY_TRY(read_chat(self, choose_turn, error));
        keep_last_turns(self);
    }
    return read_chat(self, show_line, error);
}

/* Leaves only that chat, and only its account's people. LangBot names another agent's box by a hash
 * of its reuse key. */
static int narrow_to(log_command *self, const char *typed, cubby_error *error) {
    cubby_value *chat = NULL;
    int code = name_choose(self->chats, "chat", typed, &chat, error);
    if (code == CUBBY_NOT_FOUND &&
        name_choose(self->chats, "chat", chat_session_of(cubby_text_of(typed)).id, &chat, NULL) <
            0) {
        CUBBY_AUTO_VALUE cubby_value *people = name_choices(self->people, typed);
        return cubby_fail(error, code, "%s\n%s", error->message,
                          cubby_count(people) ? "That is a person: give it as --person."
                                              : "`cubby log` lists them.");
    }
    CUBBY_TRY(chat ? 0 : code);
    cubby_value_free(self->chats);
    self->chats = CUBBY_ARRAY_OF(chat);
    for (size_t i = cubby_count(self->people); i-- > 0;) {
        cubby_array_remove(self->people, i, !is_of_account(cubby_at(self->people, i), chat));
    }
    return 0;
}

static int show(log_command *self, const char *typed, cubby_error *error) {
    CUBBY_TRY(survey(self, error));
    CUBBY_TRY(typed ? narrow_to(self, typed, error) : 0);
    CUBBY_TRY(self->person ? name_choose(self->people, "person", self->person, &self->asker, error)
                           : 0);
    bool lists = !typed && !self->person && self->last == 0 && !self->since;
    cubby_buffer_append_string(&self->out, self->json ? "[" : "");
    CUBBY_TRY(lists ? list_chats(self, error) : 0);
    for (size_t i = 0; !lists && i < cubby_count(self->chats); i++) {
        CUBBY_TRY(show_chat(self, cubby_at(self->chats, i), error));
    }
    if (self->json) {
        cubby_buffer_append_string(&self->out, "\n]\n");
    } else if (self->left_out > 0) {
        cubby_buffer_printf(&self->out, "\nThe agent also made %zu call%s for itself: see --all.\n",
                            self->left_out, self->left_out == 1 ? "" : "s");
    } else if (self->shown == 0 && !lists) {
        cubby_buffer_append_string(&self->out, "The log has no such lines.\n");
    }
    cubby_zone used = day_zone(zone_of(self), time(NULL));
    if (!self->json && self->shown > 0 && strcmp(used.name, day_zone("", used.now).name) != 0) {
        cubby_buffer_printf(&self->out, "\nTimes are in %s.\n", used.name);
    }
    return flush(self, error);
}

/* An age such as 2h, or a day as `cubby usage` takes it, which a time may follow. */
static int since_parse(const char *typed, const char *zone, int64_t *since_ms, cubby_error *error) {
    static const flag age = {"since", FLAG_DURATION};
    int64_t age_ms = 0;
    if (strpbrk(typed, "hms") && !flag_parse(&age, &age_ms, typed)) {
        *since_ms = cubby_epoch_ms() - age_ms;
        return 0;
    }
    struct tm clock = {0};
    const char *end = strchrnul(typed, ':');
    while (*end && end > typed && !strchr(" T", end[-1])) {
        end--;
    }
    const char *rest =
        *end ? strptime(end, "%H:%M:%S", &clock) ?: strptime(end, "%H:%M", &clock) : "";
    if (!rest || *rest) {
        return cubby_fail(error, CUBBY_INVALID, "a time is like 09:30, on the 24-hour clock");
    }
    cubby_zone now = day_zone(zone, time(NULL));
    CUBBY_AUTO_VALUE cubby_value *day =
        end == typed && *end
            ? cubby_string("today")
            : cubby_string_text((cubby_text){typed, (size_t)(end - typed) - (*end != 0)});
    period days;
    CUBBY_TRY(period_parse(cubby_as_string(day, ""), day_of(&now), &days, error));
    time_t wall = days.first * DAY_S + clock.tm_hour * 3600 + clock.tm_min * 60 + clock.tm_sec;
    time_t about = wall - day_zone(zone, wall).offset_s;
    *since_ms = (wall - day_zone(zone, about).offset_s) * 1000;
    return 0;
}

static int run_log(int argc, char **argv) {
    engine_settings settings = engine_flags_default();
    CUBBY_CLEANUP(log_command_clear)
    log_command self = {.out = cubby_buffer_init(4 * CUBBY_MAX_MESSAGE_BYTES)};
    AUTO_COMMAND_LINE command_line line = {
        .usage = "cubby log [OPTIONS] [CHAT]\n\n"
                 "Shows what a chat asked and ran, by whom and when. CHAT is a name or an id.\n"
                 "With no CHAT, it lists the chats, or applies the filters to all of them.",
        FLAG_GROUPS({"Options", log_flags, &self}, ENGINE_STATE_GROUP(&settings)),
        .max_arguments = 1,
        .takes_negatives = true};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    cubby_error error;
    self.state_dir = settings.state_dir;
    if (open_database(&self, &error) < 0) {
        return command_fail(&error);
    }
    self.zone = self.database ? daily_use_zone(self.database) : NULL;
    if (self.since && since_parse(self.since, zone_of(&self), &self.since_ms, &error) < 0) {
        return command_misuse("--since: %s", error.message);
    }
    /* A reader such as `head` may have seen enough. */
    int code = show(&self, line.argument_count ? line.arguments[0] : NULL, &error);
    return code < 0 && code != CUBBY_DISCONNECTED ? command_fail(&error) : EXIT_DONE;
}

COMMAND("log", "Show what a chat asked and ran", run_log);
