/* Puts a survey and the run's limits into words. No clock goes in, so that requests cache. */
#include "plugin/box/description.h"

#include "plugin/box/survey.h"

#include <inttypes.h>
#include <string.h>

#define MAX_BYTES 1024
#define HOUR_S 3600

/* The words of package managers that add or remove something. */
static const char *const INSTALLING[] = {"install", "uv add", "uv sync", "apk add", "npm i "};

static bool may_have_installed(const cubby_value *calls) {
    for (size_t i = 0; i < cubby_count(calls); i++) {
        cubby_text arguments =
            cubby_as_text(cubby_get_path(cubby_at(calls, i), "function.arguments"));
        for (size_t k = 0; k < CUBBY_COUNT(INSTALLING); k++) {
            if (strstr(arguments.data, INSTALLING[k])) {
                return true;
            }
        }
    }
    return false;
}

/* A host that says what it allows knows better than an earlier run's survey. */
static void append_network(cubby_buffer *out, const struct box *box, const cubby_value *survey) {
    cubby_text mode =
        cubby_as_text(cubby_get_path(box->link->context, "runtime.metadata.box_network"));
    if (mode.size > 0 ? cubby_text_equals(mode, "off") : !cubby_get_bool(survey, "network", true)) {
        cubby_buffer_append_string(out, " No network, so nothing can be installed.");
    } else if (cubby_text_equals(mode, "list")) {
        cubby_buffer_append_string(out, " Network: only some sites.");
    } else if (mode.size > 0 || survey) {
        cubby_buffer_append_string(out, " Network: on.");
    }
}

static void append_duration(cubby_buffer *out, int64_t seconds) {
    bool minutes = seconds % 60 == 0;
    cubby_buffer_printf(out, "%" PRId64 " %s", minutes ? seconds / 60 : seconds,
                        minutes ? "min" : "s");
}

static void append_time(cubby_buffer *out, const struct box *box) {
    const struct settings *settings = box->settings;
    int64_t command_s =
        cubby_as_int(cubby_get_path(box->link->context, "runtime.metadata.jobs.limit_sec"),
                     settings_command_limit_s(settings));
    cubby_buffer_append_string(out, "\nTime limits: ");
    if (command_s % HOUR_S == 0) {
        cubby_buffer_printf(out, "%" PRId64 " hour%s", command_s / HOUR_S,
                            command_s == HOUR_S ? "" : "s");
    } else {
        append_duration(out, command_s);
    }
    cubby_buffer_append_string(out, " a command");
    if (settings->timeout_s > 0) {
        cubby_buffer_append_string(out, ", ");
        append_duration(out, settings->timeout_s);
        cubby_buffer_append_string(out, " a turn");
    }
    cubby_buffer_append_string(out, ". You cannot act later, unless a tool does that.");
}

static void append_facts(cubby_buffer *out, const struct box *box, const cubby_value *survey) {
    cubby_buffer_append_string(out, "The box: Linux");
    if (cubby_get(survey, "memory_mib")) {
        cubby_buffer_printf(out, ", %" PRId64 " MB of memory",
                            cubby_get_int(survey, "memory_mib", 0));
    }
    cubby_buffer_append_string(out, ".");
    append_network(out, box, survey);
    if (survey || !box_is_in_langbot(box)) {
        cubby_buffer_printf(out, " Attachments are in %s.",
                            cubby_get_string(survey, "inbox", BOX_INBOX));
    }
    append_time(out, box);
}

static void append_found(cubby_buffer *out, const char *title, const char *const *names,
                         const cubby_value *survey) {
    size_t count = 0;
    cubby_buffer_printf(out, "\n%s:", title);
    for (; *names; names++) {
        if (survey_found(survey, *names)) {
            cubby_buffer_printf(out, "%s %s", count++ > 0 ? "," : "", *names);
        }
    }
    cubby_buffer_append_string(out, count > 0 ? "." : " none of the usual ones.");
}

void description_update(struct box *box, const cubby_value *calls, cubby_value **text) {
    if (!box->needed) {
        return;
    }
    const cubby_value *survey = survey_latest(box, may_have_installed(calls));
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_BYTES);
    append_facts(&out, box, survey);
    if (survey_found(survey, "python3")) {
        append_found(&out, "Python packages", SURVEY_PACKAGES, survey);
    }
    if (survey) {
        append_found(&out, "Programs", SURVEY_PROGRAMS, survey);
    }
    cubby_value_free(*text);
    *text = cubby_string_take(&out);
}
