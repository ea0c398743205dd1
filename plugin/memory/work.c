/* Two values: the conversation's journal, written when a run ends, and a small one with the latest
 * run's progress. If the first lacks what the second has, that run was killed or still goes on. */
#include "plugin/memory/work.h"

#include "plugin/box/member.h"
#include "plugin/box/reuse_key.h"
#include "plugin/box/senders.h"
#include "plugin/context/history.h"
#include "plugin/context/message.h"
#include "plugin/memory/record.h"
#include "plugin/memory/replay.h"
#include "plugin/memory/store.h"
#include "plugin/memory/withheld.h"

#include <cubby/log.h>

#define SAVE_WAIT_MS 2000

static const struct store_name JOURNAL = {"work", 1}, PROGRESS = {"progress", 1};

static struct link *link_of(const struct work *work) {
    return work->toolbox->box->link;
}

static bool is_kept(const struct link *link) {
    return store_is_there(link) && cubby_host_offers(link->run, "history_page");
}

static cubby_value *new_record(const struct work *work, const cubby_value *event) {
    return CUBBY_OBJECT_OF({"event", cubby_string_text(cubby_as_text(event))},
                           {"boxed", cubby_bool(work->toolbox->box->needed)});
}

void work_init(struct work *work, struct toolbox *toolbox, struct context *context) {
    struct box *box = toolbox->box;
    struct link *link = box->link;
    link->without_box = !box->needed && !senders_are_none(box->settings->allowed_senders);
    *work = (struct work){toolbox, context, .records = cubby_array(), .files = cubby_array(),
                          .saves = is_kept(link)};
    work->record = new_record(work, cubby_get_path(link->context, "event.event_id"));

    const cubby_value *progress = store_get(link, &PROGRESS);
    const cubby_value *records = cubby_get(progress, "records");
    const cubby_value *last = cubby_at(records, cubby_count(records) - 1);
    CUBBY_AUTO_VALUE cubby_value *stored = journal_index(store_get(link, &JOURNAL));
    if (last && !cubby_get_text_key(stored, cubby_get_text(last, "event"))) {
        work->adopted = cubby_value_ref(progress);
    }
}

void work_clear(struct work *work) {
    cubby_value_clear(&work->adopted);
    cubby_value_clear(&work->gone);
    cubby_value_clear(&work->records);
    cubby_value_clear(&work->record);
    cubby_value_clear(&work->files);
    cubby_value_clear(&work->step);
    cubby_request_clear(&work->saving);
}

void work_mark_message(struct context *context, const cubby_value *item,
                       const cubby_value *attachments) {
    size_t last = cubby_count(context->turn) - 1;
    cubby_value *entry = cubby_value_copy(cubby_at(context->turn, last)), *paths = cubby_array();
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        const char *path = cubby_get_string(cubby_at(attachments, i), "path", NULL);
        if (path) {
            cubby_array_push_take(paths, cubby_string(path));
        }
    }
    cubby_object_set_take(entry, "event", cubby_value_ref(cubby_get_path(item, "event.event_id")));
    cubby_object_set_take(entry, "actor", cubby_value_ref(cubby_get(item, "actor")));
    cubby_object_set_take(entry, "paths", paths);
    cubby_array_set_take(context->turn, last, entry);
}

/* When history is read again, it has the messages that have joined the run. */
static void remove_this_turn(struct context *context) {
    for (size_t i = 0; i < cubby_count(context->turn); i++) {
        const char *event = cubby_get_string(cubby_at(context->turn, i), "event", NULL);
        for (size_t at = cubby_count(context->history); event && at-- > 0;) {
            if (cubby_text_equals(cubby_get_text(cubby_at(context->history, at), "event"), event)) {
                cubby_array_remove(context->history, at, 1);
            }
        }
    }
}

int work_load_history(struct work *work, const cubby_value *checkpoint, cubby_error *error) {
    struct box *box = work->toolbox->box;
    struct link *link = box->link;
    struct context *context = work->context;
    CUBBY_TRY(history_load(link, checkpoint, box->settings, context, error));
    member_filter_history(link, context->history);
    remove_this_turn(context);

    struct replay replay = {work->toolbox->catalog.by_name, link->without_box,
                            box->needed &&
                                reuse_key_is_for_one_message(box->settings->key_template)};
    CUBBY_AUTO_VALUE cubby_value *journal =
        journal_merge(store_get(link, &JOURNAL), NULL, work->adopted, false);
    CUBBY_AUTO_VALUE cubby_value *records = journal_index(journal), *plain = context->history;
    context->history = replay_history(plain, records, &replay);
    withheld_apply(&context->history, withheld_get(link));
    /* Without the box a sender has another summary, which covers other messages. */
    if (!link->without_box) {
        work->gone = CUBBY_MOVE(records);
        context->files = box->needed && !replay.box_is_new ? CUBBY_MOVE(journal) : NULL;
    }
    return 0;
}

static void add_file(struct work *work, cubby_text path, bool sent) {
    cubby_array_push_take(
        work->files, CUBBY_OBJECT_OF({"path", cubby_string_text(path)}, {"sent", cubby_bool(sent)},
                                     {"event", cubby_value_ref(cubby_get(work->record, "event"))}));
}

static bool has_calls(const cubby_value *step) {
    return cubby_get(cubby_at(step, 0), "tool_calls") != NULL;
}

/* An answer without calls is recorded only if a user replied to it. The last one is in the
 * transcript, and one that the agent sent back would teach the model to repeat it. */
static void end_step(struct work *work, bool replied) {
    if (work->step && (replied || has_calls(work->step))) {
        record_add_step(work->record, work->step);
    }
    cubby_value_clear(&work->step);
}

static void begin_record(struct work *work, const cubby_value *entry, const cubby_value *shown) {
    end_step(work, true);
    if (!cubby_value_equals(cubby_get(entry, "event"), cubby_get(work->record, "event"))) {
        cubby_array_push_take(work->records, work->record);
        work->record = new_record(work, cubby_get(entry, "event"));
    }
    record_set_shown(work->record, shown);
    const cubby_value *paths = cubby_get(entry, "paths");
    for (size_t i = 0; i < cubby_count(paths); i++) {
        add_file(work, cubby_as_text(cubby_at(paths, i)), false);
        cubby_object_set_take(work->record, "attached", cubby_bool(true));
    }
}

/* Records what the turn has gained. Compaction may then take it away. */
static void catch_up(struct work *work) {
    const cubby_value *turn = work->context->turn, *accepted = work->toolbox->exports->accepted;
    while (work->sent < cubby_count(accepted)) {
        add_file(work, cubby_key_at(accepted, work->sent++), true);
    }
    CUBBY_AUTO_VALUE cubby_value *shown = cubby_array();
    for (; work->entries < cubby_count(turn); work->entries++) {
        const cubby_value *entry = cubby_at(turn, work->entries);
        const cubby_value *message = cubby_get(entry, "message");
        if (message_is(message, "assistant")) {
            /* The first is the model's own message again, as the agent has mended it. */
            if (cubby_count(work->step) > 1) {
                end_step(work, false);
            }
            cubby_value_free(work->step);
            work->step = CUBBY_ARRAY_OF(cubby_value_ref(message));
        } else if (message_is(message, "tool") && work->step) {
            cubby_array_push_take(work->step, cubby_value_ref(message));
        } else if (cubby_get(entry, "pinned")) {
            cubby_array_push_take(shown, cubby_value_ref(message));
        }
        if (cubby_get(entry, "paths")) {
            begin_record(work, entry, shown);
            cubby_array_remove(shown, 0, cubby_count(shown));
        }
    }
    end_step(work, false);
}

static cubby_value *own_journal(const struct work *work, const char *ended) {
    cubby_value *records = cubby_value_copy(work->records), *last = cubby_value_copy(work->record);
    if (has_calls(work->step)) {
        record_add_step(last, work->step);
    }
    if (ended) {
        cubby_object_set_take(last, "ended", cubby_string(ended));
    }
    cubby_array_push_take(records, last);
    return CUBBY_OBJECT_OF({"records", records}, {"files", cubby_value_copy(work->files)});
}

/* The host stores it while the model or the tools work. One at a time, so that the last one wins.
 */
static void save_progress(struct work *work) {
    struct link *link = link_of(work);
    if (work->saves && work->saving.action) {
        cubby_wait wait = cubby_wait_within(link->wait, SAVE_WAIT_MS);
        work->saves = cubby_request_finish(&work->saving, wait, NULL, NULL) == 0;
        cubby_request_clear(&work->saving);
    }
    if (work->saves) {
        CUBBY_AUTO_VALUE cubby_value *own = own_journal(work, RECORD_UNFINISHED);
        CUBBY_AUTO_VALUE cubby_value *progress = journal_merge(work->adopted, NULL, own, true);
        work->saves = store_send(link, &PROGRESS, progress, &work->saving, NULL) == 0;
    }
}

static int hide_earlier_work(struct work *work, cubby_error *error) {
    struct link *link = link_of(work);
    struct context *context = work->context;
    link->without_box = true;
    cubby_value_clear(&context->summary);
    cubby_value_clear(&context->files);
    cubby_array_remove(context->history, 0, cubby_count(context->history));
    CUBBY_AUTO_REQUEST cubby_request request = history_checkpoint_request(link);
    CUBBY_AUTO_VALUE cubby_value *checkpoint = NULL;
    link_call(link, &request, &checkpoint, NULL);
    return work_load_history(work, checkpoint, error);
}

int work_before_answer(struct work *work, cubby_error *error) {
    catch_up(work);
    save_progress(work);
    /* Until the answer, the turn only loses entries, or gains remarks. */
    work->entries = SIZE_MAX;
    bool closed = work->toolbox->box->barred && !link_of(work)->without_box;
    return closed ? hide_earlier_work(work, error) : 0;
}

void work_after_answer(struct work *work, const cubby_value *message) {
    work->entries = cubby_count(work->context->turn);
    work->step = CUBBY_ARRAY_OF(cubby_value_ref(message));
    if (has_calls(work->step)) {
        save_progress(work);
    }
}

struct ending {
    const struct work *work;
    const cubby_value *own;
};

static int add_run(const cubby_value *present, void *state, cubby_value **changed,
                   cubby_error *error) {
    (void)error;
    const struct ending *ending = state;
    const struct work *work = ending->work;
    CUBBY_AUTO_VALUE cubby_value *before = journal_merge(present, work->gone, work->adopted, false);
    *changed = journal_merge(before, NULL, ending->own, true);
    return 0;
}

void work_finish(struct work *work, const char *failure) {
    struct link *link = link_of(work);
    catch_up(work);
    CUBBY_AUTO_VALUE cubby_value *own = own_journal(work, failure);
    cubby_error error = {0};
    if (is_kept(link) &&
        store_update(link, &JOURNAL, add_run, &(struct ending){work, own}, &error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "run %s: later turns may not know all of its work: %s",
                  cubby_run_id(link->run), error.message);
    }
}
