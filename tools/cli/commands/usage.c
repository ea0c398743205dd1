/* `cubby usage`. */
#include "sdk/core/file.h"
#include "system/terminal_table.h"
#include "system/terminal_text.h"
#include "tools/bot/usage/amount.h"
#include "tools/bot/usage/report.h"
#include "tools/cli/box_labels.h"
#include "tools/cli/commands/box.h"
#include "tools/cli/flags/period.h"
#include "tools/host/host.h"
#include "tools/host/store/daily_use.h"

#include <cubby/encoding.h>

#define MAX_REPORT_BYTES ((size_t)256 << 20)

typedef struct usage_options {
    const char *period, *since, *until;
    bool json;
} usage_options;

static const flag usage_flags[] = {
    {"period", FLAG_STRING, offsetof(usage_options, period), "WHEN",
     "Such as today, yesterday, week, month, \"last month\", 7d, 2026-03 or 2026-03-31"},
    {"since", FLAG_STRING, offsetof(usage_options, since), "WHEN", "From the start of this on"},
    {"until", FLAG_STRING, offsetof(usage_options, until), "WHEN", "Up to the end of this"},
    {"json", FLAG_SWITCH, offsetof(usage_options, json), NULL, "Print one JSON object"},
    {NULL},
};

static const flag service_flags[] = {
    {"box", FLAG_STRING, offsetof(box_command, url), "URL",
     "Take the boxes from a running `cubby serve`. Its token comes from CUBBY_TOKEN"},
    {NULL},
};

static int read_days(const char *name, const char *typed, int64_t today, period *days) {
    cubby_error error;
    *days = (period){0, PERIOD_NO_END};
    return typed && period_parse(typed, today, days, &error) < 0
               ? command_misuse("--%s: %s", name, error.message)
               : -1;
}

/* Returns -1 to go on, or the status to exit with. */
static int read_period(const usage_options *options, int64_t today, period *days) {
    if (options->period && (options->since || options->until)) {
        return command_misuse("give --period, or --since and --until, but not both");
    }
    if (options->period) {
        return read_days("period", options->period, today, days);
    }
    period since, until;
    COMMAND_TRY(read_days("since", options->since, today, &since));
    COMMAND_TRY(read_days("until", options->until, today, &until));
    *days = (period){since.first, until.last};
    return days->first > days->last ? command_misuse("--until is before --since") : -1;
}

static cubby_value *date_of(time_t local) {
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%d", gmtime_r(&local, &(struct tm){0}));
    return cubby_string(text);
}

static cubby_value *cpu_cell(const cubby_value *row) {
    long long ms = cubby_get_int(row, "cpu_ms", 0), seconds = (ms + 500) / 1000;
    return ms < 59950 ? cubby_string_printf("%.1f s", (double)ms / 1000)
           : seconds < 3600
               ? cubby_string_printf("%lld min %02lld s", seconds / 60, seconds % 60)
               : cubby_string_printf("%lld h %02lld min", seconds / 3600, seconds / 60 % 60);
}

static cubby_value *text_cell(const cubby_value *row, const char *key) {
    CUBBY_AUTO_BUFFER cubby_buffer cell = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    terminal_text_append(&cell, cubby_get_text(row, key), false);
    return cubby_string_take(&cell);
}

static cubby_value *count_cell(const cubby_value *row, const char *key) {
    return cubby_string(amount_show(cubby_get_int(row, key, 0)).text);
}

static void add_cells_take(cubby_value *cells, cubby_value *row) {
    for (size_t i = 0; i < cubby_count(row); i++) {
        cubby_array_push_take(cells, cubby_value_ref(cubby_at(row, i)));
    }
    cubby_value_free(row);
}

static void add_figures_take(cubby_value *cells, const cubby_value *row, cubby_value *name) {
    cubby_value *tokens =
        cubby_string_printf("%s%s", cubby_get_int(row, "estimated_tokens", 0) > 0 ? "~" : "",
                            amount_show(cubby_get_int(row, "tokens", 0)).text);
    add_cells_take(cells, CUBBY_ARRAY_OF(name, count_cell(row, "turns"), tokens,
                                         count_cell(row, "cached_tokens"),
                                         count_cell(row, "output_tokens"), cpu_cell(row),
                                         terminal_text_size(cubby_get_int(row, "disk_bytes", 0))));
}

static void add_group(cubby_value *cells, const char *heading, const cubby_value *rows) {
    const char *const headings[] = {heading, "TURNS", "TOKENS", "CACHED", "OUTPUT", "CPU", "DISK"};
    for (size_t i = 0; i < CUBBY_COUNT(headings); i++) {
        cubby_array_push_take(cells, cubby_string(headings[i]));
    }
    for (size_t i = 0; i < cubby_count(rows); i++) {
        add_figures_take(cells, cubby_at(rows, i), text_cell(cubby_at(rows, i), "name"));
    }
}

static void append_period(cubby_buffer *out, const cubby_value *report) {
    const char *since = cubby_get_string(report, "since", NULL);
    const char *until = cubby_get_string(report, "until", NULL);
    if (!since && !until) {
        cubby_buffer_append_string(out, "All time.");
        return;
    }
    if (cubby_value_equals(cubby_get(report, "since"), cubby_get(report, "until"))) {
        cubby_buffer_printf(out, "On %s", since);
    } else {
        cubby_buffer_printf(out, "From %s to %s", since ?: "the start", until ?: "now");
    }
    cubby_buffer_printf(out, " (%s). Disk is as it is now.",
                        cubby_get_string(report, "time_zone", ""));
}

static void append_chats(cubby_buffer *out, const cubby_value *report) {
    const cubby_value *total = cubby_get(report, "total");
    append_period(out, report);
    if (cubby_count(cubby_get(report, "chats")) == 0) {
        cubby_buffer_append_string(out, " No turn is recorded.\n");
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *people = cubby_array(), *chats = cubby_array();
    add_group(people, "PERSON", cubby_get(report, "people"));
    add_group(chats, "CHAT", cubby_get(report, "chats"));
    add_figures_take(chats, total, cubby_string("In all"));
    cubby_buffer_append_string(out, "\n\n");
    terminal_table_append(out, people, "lrrrrrr");
    cubby_buffer_append_string(out, "\n");
    terminal_table_append(out, chats, "lrrrrrr");
    if (cubby_get_int(total, "estimated_tokens", 0) > 0) {
        cubby_buffer_append_string(
            out,
            "\n~ Partly an estimate, for calls that the model's server gave no figures for.\n");
    }
}

static void append_other_boxes(cubby_buffer *out, const cubby_value *boxes, const char *zone) {
    CUBBY_AUTO_VALUE cubby_value *cells =
        CUBBY_ARRAY_OF(cubby_string("BOX"), cubby_string("DOOR"), cubby_string("LAST USED"),
                       cubby_string("CPU"), cubby_string("DISK"));
    for (size_t i = 0; i < cubby_count(boxes); i++) {
        const cubby_value *box = cubby_at(boxes, i);
        cubby_zone used = day_zone(zone, cubby_get_int(box, "used_at_ms", 0) / 1000);
        add_cells_take(cells,
                       CUBBY_ARRAY_OF(text_cell(box, "name"), text_cell(box, "door"),
                                      date_of(used.now + used.offset_s), cpu_cell(box),
                                      terminal_text_size(cubby_get_int(box, "disk_bytes", 0))));
    }
    cubby_buffer_printf(out,
                        "%sBoxes of LangBot's chats and of other clients. CPU is since each box "
                        "was made.\n\n",
                        out->size > 0 ? "\n" : "");
    terminal_table_append(out, cells, "lllrr");
}

static int print(const cubby_value *report, const char *zone, bool json, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_REPORT_BYTES);
    const cubby_value *others = cubby_get(report, "other_boxes");
    if (json) {
        CUBBY_TRY(cubby_json_write_indented(&out, report, error));
        cubby_buffer_append_string(&out, "\n");
    }
    if (!json && (cubby_count(cubby_get(report, "chats")) > 0 || cubby_count(others) == 0)) {
        append_chats(&out, report);
    }
    if (!json && cubby_count(others) > 0) {
        append_other_boxes(&out, others, zone);
    }
    CUBBY_TRY(cubby_buffer_check(&out, "the report", error));
    return fd_write_all(STDOUT_FILENO, cubby_buffer_text(&out), cubby_wait_forever(), "the report",
                        error);
}

static int list_boxes(box_command *source, cubby_value **boxes, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(box_command_connect(source, error));
    CUBBY_TRY(
        client_call(source->client, "list", NULL, cubby_wait_for(BOX_CALL_MS), &reply, error));
    const cubby_value *listed = cubby_get(reply, "boxes");
    *boxes = cubby_array();
    for (size_t i = 0; i < cubby_count(listed); i++) {
        cubby_value *box = cubby_value_copy(cubby_at(listed, i));
        CUBBY_AUTO_VALUE cubby_value *chat = langbot_chat_item(cubby_get(box, "chat"));
        cubby_object_set_take(box, "label", cubby_value_ref(cubby_get(chat, "shown")));
        cubby_array_push_take(*boxes, box);
    }
    return 0;
}

static int make_report(box_command *source, database *chats, const char *zone, period days,
                       cubby_value **made, cubby_error *error) {
    bool has_start = days.first > 0, has_end = days.last != PERIOD_NO_END;
    use_period seconds = {has_start ? day_start(zone, days.first) : 0,
                          has_end ? day_start(zone, days.last + 1) : INT64_MAX};
    CUBBY_AUTO_VALUE cubby_value *boxes = NULL, *figures = NULL;
    CUBBY_TRY(list_boxes(source, &boxes, error));
    CUBBY_TRY(usage_report(chats, boxes, seconds, &figures, error));
    *made = CUBBY_OBJECT_OF({"since", has_start ? date_of(days.first * DAY_S) : NULL},
                            {"until", has_end ? date_of(days.last * DAY_S) : NULL},
                            {"time_zone", cubby_string(day_zone(zone, seconds.since).name)});
    cubby_object_merge(*made, figures);
    return 0;
}

/* A folder that only `cubby serve` uses has no chats, and is not given a database for them. Root
 * only reads another user's. */
static int open_chats(const char *state_dir, database **chats, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/chat/chat.db", state_dir);
    bool is_missing = access(cubby_as_string(path, ""), F_OK) < 0 && errno == ENOENT;
    if (!is_missing && client_check_state_user(state_dir, NULL) < 0) {
        *chats = chats_open_as_is(state_dir);
    }
    return is_missing || *chats ? 0 : host_open_database(state_dir, chats, error);
}

static int usage_run(int argc, char **argv) {
    usage_options options = {0};
    AUTO_BOX_COMMAND box_command source = {.settings = engine_flags_default()};
    source.settings.retention_ms = 0; /* It may own the folder for a moment, and deletes nothing. */
    AUTO_COMMAND_LINE command_line line = {
        "cubby usage [OPTIONS]\n\nShows turns, tokens, CPU time and disk, by person and by chat. "
        "Without a period, it shows all time.",
        FLAG_GROUPS({"Options", usage_flags, &options}, ENGINE_STATE_GROUP(&source.settings),
                    {"Service", service_flags, &source, true})};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    cubby_error error;
    AUTO_DATABASE database *chats = NULL;
    if (open_chats(source.settings.state_dir, &chats, &error) < 0) {
        return command_fail(&error);
    }
    CUBBY_AUTO_VALUE cubby_value *bots_zone = chats ? daily_use_zone(chats) : NULL, *report = NULL;
    const char *zone = cubby_as_string(bots_zone, "");
    cubby_zone now = day_zone(zone, cubby_epoch_ms() / 1000);
    period days = {0};
    COMMAND_TRY(read_period(&options, day_of(&now), &days));
    int code = make_report(&source, chats, zone, days, &report, &error)
                   ?: print(report, zone, options.json, &error);
    return code < 0 ? command_fail(&error) : EXIT_DONE;
}

COMMAND("usage", "Show who has used how many turns and tokens, and how much CPU and disk",
        usage_run);
