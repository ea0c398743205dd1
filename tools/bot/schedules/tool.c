/* The tool `schedule`. It takes no chat and no person: both are those of its turn. */
#include "tools/bot/schedules/internal.h"
#include "tools/bot/schedules/runs.h"
#include "tools/bot/schedules/timing.h"
#include "tools/host/internal.h"
#include "tools/host/wake.h"

#include <string.h>

#define LISTED_TASK_BYTES 1000
#define MAX_RESULT_BYTES ((size_t)1 << 20)

static cubby_value *property(const char *type, const char *description) {
    return CUBBY_OBJECT_OF({"type", cubby_string(type)},
                           {"description", description ? cubby_string(description) : NULL});
}

/* Every request of every chat pays for these words. It asks for confirmation itself, since a list
 * needs none, and a person should be shown the times that were understood. */
cubby_value *schedules_tool_definition(void) {
    cubby_value *action = property("string", NULL);
    cubby_object_set_take(
        action, "enum",
        CUBBY_ARRAY_OF(cubby_string("add"), cubby_string("list"), cubby_string("cancel")));
    cubby_value *properties =
        CUBBY_OBJECT_OF({"action", action},
                        {"task", property("string", "What to do then, clear without this chat")},
                        {"at", property("string", "A delay, such as 90m; else YYYY-MM-DD HH:MM")},
                        {"repeat", property("string", "RRULE: FREQ=WEEKLY;BYDAY=MO;BYHOUR=9")},
                        {"zone", property("string", "IANA, if the user names one")},
                        {"id", property("integer", NULL)});
    return CUBBY_OBJECT_OF(
        {"name", cubby_string(SCHEDULE_TOOL)}, {"group", cubby_string(SCHEDULE_TOOL)},
        {"description",
         cubby_string("Remind, or do a task, later in this chat: once or repeating.")},
        {"changes", cubby_bool(false)},
        {"parameters", CUBBY_OBJECT_OF({"type", cubby_string("object")}, {"properties", properties},
                                       {"required", CUBBY_ARRAY_OF(cubby_string("action"))})});
}

#define IS_ONE_OF(word, ...) CUBBY_TEXT_IS_ONE_OF(cubby_text_of(word), __VA_ARGS__)

/* NULL for one that the tool does not have. */
static const char *own_name(const char *key) {
    return IS_ONE_OF(key, "action")                                             ? "action"
           : IS_ONE_OF(key, "task", "text", "message", "prompt")                ? "task"
           : IS_ONE_OF(key, "at", "when", "time", "delay", "start")             ? "at"
           : IS_ONE_OF(key, "repeat", "rrule", "rule", "cron", "every")         ? "repeat"
           : IS_ONE_OF(key, "zone", "timezone", "time_zone", "time-zone", "tz") ? "zone"
           : IS_ONE_OF(key, "id", "number")                                     ? "id"
                                                                                : NULL;
}

/* Trimmed strings under their own names. Models fill the fields that they do not need with words
 * for nothing. To pass over an unknown field might make a single run of what should repeat. */
static int read_fields(const cubby_value *parameters, cubby_value *fields, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(parameters); i++) {
        const cubby_value *given = cubby_at(parameters, i);
        const char *key = cubby_key_at(parameters, i).data ?: "", *name = own_name(key);
        CUBBY_AUTO_VALUE cubby_value *text =
            cubby_value_is(given, CUBBY_STRING)
                ? cubby_string_text(cubby_text_trim(cubby_as_text(given)))
                : cubby_json_string(given);
        const char *words = cubby_as_string(text, NULL);
        if (words && IS_ONE_OF(words, "", "null", "none", "false", "no", "never", "once")) {
            continue;
        }
        if (!name || !words || cubby_get(fields, name)) {
            return cubby_fail(error, CUBBY_INVALID,
                              "%.40s cannot be used. The fields are action, task, at, repeat, zone "
                              "and id, each once. A schedule is always for this chat and user",
                              key);
        }
        cubby_object_set_take(fields, name, CUBBY_MOVE(text));
    }
    return 0;
}

static int confirm_take(host_call *call, cubby_value *arguments, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *shown =
        CUBBY_OBJECT_OF({"tool", cubby_string(SCHEDULE_TOOL)}, {"arguments", arguments});
    if (!call->host->options.confirm || question_ask(call->turn, shown, call->wait)) {
        return 0;
    }
    return cubby_wait_check(call->wait, "the user's answer", error)
               ?: cubby_fail(error, CUBBY_DENIED, "the user refused this action");
}

/* The zone that the model was told of, and that its box has. */
static cubby_zone usual_zone(const host_turn *turn) {
    time_t now = cubby_epoch_ms() / 1000;
    cubby_text setting = cubby_as_text(cubby_get_path(turn->context, "config.time-zone"));
    cubby_zone zone;
    if (cubby_zone_find(setting, now, &zone, NULL) < 0) {
        cubby_zone_find(cubby_text_of(""), now, &zone, NULL);
    }
    return zone;
}

/* So that a model cannot keep itself going. */
static int check_unasked(const timing *made, int64_t depth, int64_t least_s, cubby_error *error) {
    if (made->repeats || depth > SCHEDULES_MAX_DEPTH) {
        return cubby_fail(error, CUBBY_DENIED,
                          "no message started this turn, so it cannot add %s. Tell the user to ask "
                          "for that in a new message",
                          made->repeats ? "a schedule that repeats" : "yet another schedule");
    }
    return made->runs[0] - made->zone.now >= least_s
               ? 0
               : cubby_fail(error, CUBBY_DENIED,
                            "no message started this turn, so `at` must be at least %s away",
                            interval_words(least_s).text);
}

static cubby_value *row_of(const host_turn *turn, const timing *made, const char *task) {
    host_message asker = host_turn_message(turn);
    CUBBY_AUTO_VALUE cubby_value *address = address_of(&asker.chat, "");
    cubby_buffer text = cubby_buffer_init(RULE_MAX_BYTES);
    if (made->repeats) {
        rule_append_text(&made->rule, &text);
    }
    return address_with_take(
        address,
        CUBBY_OBJECT_OF({"sender", cubby_string(asker.sender)},
                        {"sender_name", cubby_string(asker.sender_name)},
                        {"asked_in", cubby_string(asker.id)}, {"task", cubby_string(task)},
                        {"zone", cubby_string(made->zone.name)},
                        {"rule", made->repeats ? cubby_string_take(&text) : cubby_null()},
                        {"start", cubby_int(made->start)}, {"due", cubby_int(made->runs[0])},
                        {"depth", cubby_int(host_turn_wake_depth(turn))}));
}

static cubby_value *times_of(const cubby_value *row, const timing *made) {
    cubby_buffer words = cubby_buffer_init(RULE_MAX_BYTES);
    table_append_times(row, &words);
    for (int i = 1; i < made->run_count; i++) {
        cubby_buffer_printf(&words, ", then %s", zones_words(made->zone.name, made->runs[i]).text);
    }
    return cubby_string_take(&words);
}

static int add(schedules *self, host_call *call, const cubby_value *fields, cubby_buffer *out,
               cubby_error *error) {
    const char *task = cubby_get_string(fields, "task", "");
    if (!*task || strlen(task) > SCHEDULES_MAX_TASK_BYTES) {
        return cubby_fail(error, CUBBY_INVALID,
                          "task: say what you are to do at that time, in %d bytes at most. For "
                          "example: Remind the user to call the bank",
                          SCHEDULES_MAX_TASK_BYTES);
    }
    timing_request request = {cubby_get_string(fields, "at", ""),
                              cubby_get_string(fields, "repeat", ""),
                              cubby_get_string(fields, "zone", ""), usual_zone(call->turn),
                              self->bounds.min_interval_ms / 1000};
    timing made;
    int understood = timing_make(&request, &made, error);
    runs_shed_memory();
    CUBBY_TRY(understood);
    int64_t depth = host_turn_wake_depth(call->turn);
    CUBBY_TRY(depth > 0 ? check_unasked(&made, depth, request.min_interval_s, error) : 0);
    CUBBY_AUTO_VALUE cubby_value *row = row_of(call->turn, &made, task);
    CUBBY_AUTO_VALUE cubby_value *times = times_of(row, &made);
    CUBBY_TRY(confirm_take(
        call, CUBBY_OBJECT_OF({"when", cubby_value_ref(times)}, {"task", cubby_string(task)}),
        error));
    CUBBY_TRY(
        schedules_clock_rouse(self, error)); /* Nothing is stored for a clock that cannot start. */
    int had = table_add(host_database(self->host), &self->bounds, row, error);
    CUBBY_TRY(had);
    schedules_clock_rouse(self, NULL);
    bool skips_months = made.rule.frequency == EVERY_MONTH && !rule_has_weekdays(&made.rule) &&
                        made.rule.month_days >> (SET_ZERO + 29);
    cubby_buffer_printf(out, "%s #%lld: %s.%s Tell the user when it runs, and do not do it now.",
                        had ? "It was already scheduled as" : "Scheduled as",
                        (long long)cubby_get_int(row, "number", 0), cubby_as_text(times).data,
                        skips_months ? " A month without that day is skipped; BYMONTHDAY=-1 is "
                                       "each month's last day."
                                     : "");
    return 0;
}

int schedules_tool_call(void *user, host_call *call, const char *name,
                        const cubby_value *parameters, cubby_value **result, cubby_error *error) {
    (void)name;
    CUBBY_AUTO_VALUE cubby_value *fields = cubby_object();
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_RESULT_BYTES);
    CUBBY_TRY(read_fields(parameters, fields, error));
    host_message asker = host_turn_message(call->turn);
    const char *action = cubby_get_string(fields, "action", cubby_get(fields, "task") ? "add" : "");
    const char *id = cubby_get_string(fields, "id", "");
    if (IS_ONE_OF(action, "add", "create", "set")) {
        CUBBY_TRY(add(user, call, fields, &out, error));
    } else if (IS_ONE_OF(action, "list", "show")) {
        CUBBY_TRY(schedules_list(user, &asker, LISTED_TASK_BYTES, &out, error));
    } else if (!IS_ONE_OF(action, "cancel", "delete", "remove")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "action: write add, list or cancel. To change a schedule, add the new "
                          "one and cancel the old one");
    } else if (!*id) {
        return cubby_fail(error, CUBBY_INVALID, "id: give the schedule's number, which list shows");
    } else {
        CUBBY_TRY(confirm_take(call, CUBBY_OBJECT_OF({"cancel", cubby_string(id)}), error));
        CUBBY_TRY(schedules_cancel(user, &asker, id, &out, error));
    }
    *result = cubby_string_text(cubby_text_trim(cubby_buffer_text(&out)));
    return 0;
}
