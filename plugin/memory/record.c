/* The oldest work makes way first: it is made very short, and then only counted. */
#include "plugin/memory/record.h"

#include "plugin/context/message.h"
#include "plugin/memory/condense.h"
#include "plugin/memory/files.h"

#define MAX_SHOWN_BYTES 12000
#define MAX_STEPS_BYTES 12000

/* A host takes 256 KiB, with spaces in the JSON, and the files need their share. */
#define MAX_RECORDS_BYTES ((size_t)128 << 10)

/* A model copies an earlier script to change it, so arguments get more room than results. */
static const struct condense_limits ROOMY = {.argument_bytes = 4000, .result_bytes = 1000};
static const struct condense_limits TIGHT = {.argument_bytes = 400, .result_bytes = 200};

static cubby_value *without_inline_data(const cubby_value *message) {
    const cubby_value *content = cubby_get(message, "content");
    cubby_value *kept = cubby_value_copy(message), *parts = cubby_value_copy(content);
    for (size_t i = 0; i < cubby_count(content); i++) {
        if (!part_is(cubby_at(content, i), "text")) {
            cubby_array_set_take(parts, i, condense_part(cubby_at(content, i)));
        }
    }
    cubby_object_set_take(kept, "content", parts);
    return kept;
}

/* The transcript has the words, but LangBot's lacks the sender's name. */
static void drop_shown(cubby_value *record, size_t max_bytes) {
    const cubby_value *shown = cubby_get(record, "shown");
    if (shown && json_bytes(shown) > max_bytes) {
        const cubby_value *last = cubby_at(shown, cubby_count(shown) - 1);
        const cubby_value *part = cubby_at(cubby_get(last, "content"), 0);
        if (cubby_text_equals(cubby_get_text(part, "fence"), "sent")) {
            cubby_object_set_take(record, "header", cubby_value_ref(part));
        }
        cubby_object_remove(record, "shown");
    }
}

void record_set_shown(cubby_value *record, const cubby_value *messages) {
    CUBBY_AUTO_VALUE cubby_value *shown = cubby_array();
    for (size_t i = 0; i < cubby_count(messages); i++) {
        cubby_array_push_take(shown, without_inline_data(cubby_at(messages, i)));
    }
    cubby_object_set_take(record, "shown", CUBBY_MOVE(shown));
    drop_shown(record, MAX_SHOWN_BYTES);
}

static cubby_value *steps_of(const cubby_value *record) {
    cubby_value *steps = cubby_array();
    list_extend(steps, cubby_get(record, "steps"));
    return steps;
}

/* The latest step is the likeliest to be copied, so with a bound it is shortened last. */
static void tighten(cubby_value *record, size_t max_bytes) {
    cubby_value *steps = steps_of(record);
    size_t count = cubby_count(steps);
    bool spared = count > 0 && json_bytes(cubby_at(steps, count - 1)) <= max_bytes / 2;
    for (size_t i = 0; i < count - spared && json_bytes(steps) > max_bytes; i++) {
        cubby_array_set_take(steps, i, condense_round(cubby_at(steps, i), TIGHT));
    }
    cubby_object_set_take(record, "steps", steps);
}

static void drop_steps(cubby_value *record, size_t max_bytes) {
    cubby_value *steps = steps_of(record);
    int64_t dropped = cubby_get_int(record, "dropped", 0);
    while (cubby_count(steps) > 0 && json_bytes(steps) > max_bytes) {
        dropped += (int64_t)cubby_count(cubby_at(steps, 0)) - 1;
        cubby_array_remove(steps, 0, 1);
    }
    cubby_object_set_take(record, "steps", steps);
    if (dropped > 0) {
        cubby_object_set_take(record, "dropped", cubby_int(dropped));
    }
}

void record_add_step(cubby_value *record, const cubby_value *step) {
    cubby_value *steps = steps_of(record);
    cubby_array_push_take(steps, condense_round(step, ROOMY));
    cubby_object_set_take(record, "steps", steps);
    tighten(record, MAX_STEPS_BYTES);
    drop_steps(record, MAX_STEPS_BYTES);
}

/* Each change to an old record costs a provider's cache, so this makes room for many turns. */
static void fit(cubby_value *records) {
    static void (*const stages[])(cubby_value *, size_t) = {tighten, drop_steps, drop_shown};
    size_t bytes = json_bytes(records), target = MAX_RECORDS_BYTES * 3 / 4;
    if (bytes <= MAX_RECORDS_BYTES) {
        return;
    }
    /* The older half goes through every stage before the rest goes through any. */
    size_t count = cubby_count(records);
    for (size_t first = 0; first < count && bytes > target; first += (count - first + 1) / 2) {
        size_t end = first + (count - first + 1) / 2;
        for (size_t stage = 0; stage < CUBBY_COUNT(stages); stage++) {
            for (size_t i = first; i < end && bytes > target; i++) {
                cubby_value *record = cubby_value_copy(cubby_at(records, i));
                stages[stage](record, 0);
                bytes = bytes + json_bytes(record) - json_bytes(cubby_at(records, i));
                cubby_array_set_take(records, i, record);
            }
        }
    }
    while (bytes > target && cubby_count(records) > 0) {
        bytes -= json_bytes(cubby_at(records, 0)) + 1;
        cubby_array_remove(records, 0, 1);
    }
}

cubby_value *journal_index(const cubby_value *journal) {
    const cubby_value *records = cubby_get(journal, "records");
    cubby_value *index = cubby_object();
    for (size_t i = 0; i < cubby_count(records); i++) {
        const cubby_value *record = cubby_at(records, i);
        cubby_object_set_text_take(index, cubby_get_text(record, "event"), cubby_value_ref(record));
    }
    return index;
}

cubby_value *journal_merge(const cubby_value *journal, const cubby_value *gone,
                           const cubby_value *more, bool replaces) {
    CUBBY_AUTO_VALUE cubby_value *index = journal_index(journal), *added = journal_index(more);
    for (size_t i = 0; i < cubby_count(added); i++) {
        if (replaces || !cubby_get_text_key(index, cubby_key_at(added, i))) {
            cubby_object_set_text_take(index, cubby_key_at(added, i),
                                       cubby_value_ref(cubby_at(added, i)));
        }
    }
    cubby_value *records = cubby_array();
    for (size_t i = 0; i < cubby_count(index); i++) {
        if (!cubby_get_text_key(gone, cubby_key_at(index, i))) {
            cubby_array_push_take(records, cubby_value_ref(cubby_at(index, i)));
        }
    }
    if (cubby_count(added) > 0) {
        fit(records);
    }
    cubby_value *merged = files_merge(journal, more);
    cubby_object_set_take(merged, "records", records);
    return merged;
}
