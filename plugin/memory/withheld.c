/* The host's transcript keeps such a turn. Only the model is not shown it. */
#include "plugin/memory/withheld.h"

#include "plugin/context/context.h"
#include "plugin/context/fence.h"
#include "plugin/context/message.h"
#include "plugin/context/summary.h"
#include "plugin/memory/store.h"

#include <cubby/log.h>

#define MAX_EVENTS 500

static const struct store_name WITHHELD = {"withheld", 1};

static const char REMARK[] = "A turn is left out here, because the model's provider refused it.";

cubby_value *withheld_suspects(const cubby_value *history) {
    CUBBY_AUTO_VALUE cubby_value *events = cubby_object();
    bool answered = false, failed = false;
    for (size_t i = cubby_count(history); i-- > 0;) {
        const cubby_value *entry = cubby_at(history, i);
        if (!summary_opens_turn(entry)) {
            answered |= !cubby_get(entry, "work");
        } else if (answered && !cubby_get_bool(entry, "no_model_answered", false)) {
            break;
        } else {
            cubby_object_set_text_take(events, cubby_get_text(entry, "event"), cubby_bool(true));
            failed |= cubby_get_bool(entry, "model_failed", false);
            answered = false;
        }
    }
    cubby_object_remove(events, "");
    return failed ? CUBBY_MOVE(events) : NULL;
}

void withheld_apply(cubby_value **history, const cubby_value *events) {
    CUBBY_AUTO_VALUE cubby_value *all = *history;
    *history = cubby_array();
    bool hidden = false;
    for (size_t i = 0; i < cubby_count(all); i++) {
        const cubby_value *entry = cubby_at(all, i);
        if (summary_opens_turn(entry)) {
            hidden = cubby_get_text_key(events, cubby_get_text(entry, "event")) != NULL;
        }
        if (!hidden) {
            cubby_array_push_take(*history, cubby_value_ref(entry));
        } else if (i + 1 == cubby_count(all) || summary_opens_turn(cubby_at(all, i + 1))) {
            /* With the turn's last cursor, so that a summary covers all of it. */
            cubby_value *remark =
                entry_new_take(fence_message_take("remark", cubby_string(REMARK)));
            const cubby_value *cursor = cubby_get(entry, "cursor");
            if (cursor) {
                cubby_object_set_take(remark, "cursor", cubby_value_ref(cursor));
            }
            cubby_array_push_take(*history, remark);
        }
    }
}

const cubby_value *withheld_get(const struct link *link) {
    return store_get(link, &WITHHELD);
}

static int add_events(const cubby_value *present, void *events, cubby_value **changed,
                      cubby_error *error) {
    (void)error;
    CUBBY_AUTO_VALUE cubby_value *all = cubby_object();
    cubby_object_merge(all, present);
    cubby_object_merge(all, events);
    *changed = cubby_object();
    for (size_t i = 0; i < cubby_count(all); i++) {
        if (cubby_count(all) - i <= MAX_EVENTS) {
            cubby_object_set_text_take(*changed, cubby_key_at(all, i), cubby_bool(true));
        }
    }
    return 0;
}

void withheld_store(struct link *link, cubby_value *events) {
    cubby_error error = {0};
    bool stored = store_update(link, &WITHHELD, add_events, events, &error) == 0;
    cubby_log(CUBBY_LOG_WARNING,
              "run %s: the model answers only without %zu of the earlier turns, so it is no longer "
              "shown them%s%s",
              cubby_run_id(link->run), cubby_count(events),
              stored ? "" : "; that was not stored: ", error.message);
}
