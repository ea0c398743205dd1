/* Plans with estimates, scaled to the last real count, and then counts again. That takes two or
 * three counts, where counting each message would take one for each. */
#include "plugin/context/compact.h"

#include "plugin/context/message.h"
#include "plugin/context/shorten.h"
#include "plugin/context/summary.h"
#include "plugin/context/tokens.h"
#include "plugin/memory/files.h"

#include <stddef.h>

#define MAX_PASSES 8
#define SUMMARY_TAG_TOKENS 20

static const size_t SECTIONS[] = {
    offsetof(struct context, prompt),   offsetof(struct context, summary),
    offsetof(struct context, history),  offsetof(struct context, turn),
    offsetof(struct context, passages), offsetof(struct context, notes),
    offsetof(struct context, files),
};

/* All sizes here are in estimated tokens. */
struct plan {
    struct context *context;
    const struct compactor *compactor;
    double scale; /* Estimated tokens for each real one. */
    int64_t target;
    struct compaction outcome;
};

void compaction_clear(struct compaction *compaction) {
    cubby_value_clear(&compaction->summary);
    cubby_value_clear(&compaction->covers_until);
}

cubby_value *compact_save(const struct context *context) {
    cubby_value *saved = cubby_array();
    for (size_t i = 0; i < CUBBY_COUNT(SECTIONS); i++) {
        cubby_value *const *section = (const void *)((const char *)context + SECTIONS[i]);
        cubby_array_push_take(saved, cubby_value_copy(*section));
    }
    return saved;
}

void compact_restore(struct context *context, const cubby_value *saved) {
    for (size_t i = 0; i < CUBBY_COUNT(SECTIONS); i++) {
        cubby_value **section = (void *)((char *)context + SECTIONS[i]);
        const cubby_value *was = cubby_at(saved, i);
        cubby_value_free(*section);
        *section = cubby_value_is(was, CUBBY_NULL) ? NULL : cubby_value_copy(was);
    }
}

static int64_t smaller(int64_t one, int64_t other) {
    return one < other ? one : other;
}

static int64_t larger(int64_t one, int64_t other) {
    return one > other ? one : other;
}

static int64_t tokens_take(cubby_value *value) {
    int64_t tokens = tokens_estimate(value);
    cubby_value_free(value);
    return tokens;
}

static int64_t total_of(const struct plan *plan) {
    return tokens_take(context_messages(plan->context)) + tokens_estimate(plan->compactor->tools);
}

static int64_t excess_of(const struct plan *plan) {
    return total_of(plan) - plan->target;
}

static int64_t scaled(const struct plan *plan, int64_t tokens) {
    return (int64_t)((double)tokens * plan->scale);
}

/* Each further pass aims lower, since the last one's scale proved too hopeful. */
static void calibrate(struct plan *plan, int64_t tokens, int pass) {
    plan->scale = (double)total_of(plan) / (double)tokens;
    plan->target = scaled(plan, plan->compactor->max_tokens) * (100 - pass * pass * 2) / 100;
}

static int64_t passages_tokens(const struct context *context) {
    return tokens_take(context_passages_message(context->passages));
}

/* The worst passages go first, and the best is cut rather than lost. */
static void trim_passages(struct context *context, int64_t max_tokens) {
    while (cubby_count(context->passages) > 0) {
        int64_t over = passages_tokens(context) - max_tokens;
        if (over <= 0) {
            return;
        }
        size_t last = cubby_count(context->passages) - 1;
        cubby_text text = cubby_get_text(cubby_at(context->passages, last), "text");
        cubby_text head = tokens_head(text, tokens_in_text(text) - over);
        if (last == 0 && head.size > 0) {
            cubby_value *passage = cubby_value_copy(cubby_at(context->passages, 0));
            cubby_object_set_take(passage, "text", cubby_string_text(head));
            cubby_array_set_take(context->passages, 0, passage);
        } else {
            cubby_array_remove(context->passages, last, 1);
        }
    }
}

/* Takes what is in excess from the end of a string, which may be NULL. True if it lost some. */
static bool trim_text(const struct plan *plan, cubby_value **string) {
    int64_t excess = *string ? excess_of(plan) : 0;
    if (excess <= 0) {
        return false;
    }
    CUBBY_AUTO_VALUE cubby_value *whole = *string;
    cubby_text head =
        tokens_head(cubby_as_text(whole), tokens_in_text(cubby_as_text(whole)) - excess);
    *string = head.size > 0 ? cubby_string_text(head) : NULL;
    return true;
}

/* The oldest go first. The model is told how many, and can find them in the box. */
static void trim_files(const struct plan *plan) {
    cubby_value **list = &plan->context->files;
    while (*list && excess_of(plan) > 0) {
        CUBBY_AUTO_VALUE cubby_value *longer = *list;
        *list = files_newer_half(longer);
    }
}

static bool is_pinned(const cubby_value *entry) {
    return cubby_get(entry, "pinned") != NULL;
}

static bool opens_round(const cubby_value *entry) {
    return !message_is(cubby_get(entry, "message"), "tool");
}

/* The first entry that `opens`, from which the unpinned ones before `end` fit in `*room`. They use
 * it up. */
static size_t first_kept(const cubby_value *entries, size_t end, int64_t *room,
                         bool (*opens)(const cubby_value *entry)) {
    size_t first = end;
    for (size_t i = end; i-- > 0;) {
        const cubby_value *entry = cubby_at(entries, i);
        *room -= is_pinned(entry) ? 0 : tokens_estimate(cubby_get(entry, "message"));
        if (*room < 0) {
            break;
        }
        first = i == 0 || opens(entry) ? i : first;
    }
    return first;
}

/* Takes out the unpinned entries before `end`. */
static cubby_value *drop_before(cubby_value **entries, size_t end) {
    CUBBY_AUTO_VALUE cubby_value *all = *entries;
    cubby_value *dropped = cubby_array();
    *entries = cubby_array();
    for (size_t i = 0; i < cubby_count(all); i++) {
        const cubby_value *entry = cubby_at(all, i);
        cubby_array_push_take(i >= end || is_pinned(entry) ? *entries : dropped,
                              cubby_value_ref(entry));
    }
    return dropped;
}

/* Where the model's last answer begins. Without its results it would only ask again. */
static size_t last_round(const cubby_value *turn) {
    for (size_t i = cubby_count(turn); i-- > 0;) {
        if (message_is(entry_message(turn, i), "assistant")) {
            return i;
        }
    }
    return cubby_count(turn);
}

/* The size of the history and of this turn's earlier rounds: all that may be dropped. */
static int64_t past_tokens(const struct context *context) {
    int64_t tokens = entries_tokens(context->history);
    for (size_t i = last_round(context->turn); i-- > 0;) {
        bool pinned = is_pinned(cubby_at(context->turn, i));
        tokens += pinned ? 0 : tokens_estimate(entry_message(context->turn, i));
    }
    return tokens;
}

/* What the summary, history and the turn share: all but the prompt, the tools and the like. */
static int64_t free_room(const struct plan *plan) {
    struct context bare = *plan->context;
    bare.summary = bare.history = bare.passages = bare.turn = NULL;
    int64_t fixed = tokens_take(context_messages(&bare)) + tokens_estimate(plan->compactor->tools);
    return larger(plan->target - fixed, plan->target / 3);
}

static struct summariser summariser_of(const struct plan *plan) {
    const struct compactor *compactor = plan->compactor;
    return (struct summariser){
        .max_tokens = smaller(scaled(plan, compactor->summary_tokens), free_room(plan) / 3),
        .request_tokens = plan->target * 7 / 8,
        .ask = compactor->ask,
        .state = compactor->state};
}

/* Gives how many of the history's first entries the summary has taken in. */
static size_t summarise_history(struct plan *plan, const struct summariser *summariser,
                                const cubby_value *entries) {
    size_t done = summary_add(&plan->context->summary, entries, summariser);
    const cubby_value *cursor = NULL;
    for (size_t i = done; !cursor && i-- > 0;) {
        cursor = cubby_get(cubby_at(entries, i), "cursor");
    }
    if (cursor && !plan->outcome.inexact) {
        compaction_clear(&plan->outcome);
        plan->outcome.summary = cubby_value_ref(plan->context->summary);
        plan->outcome.covers_until = cubby_value_ref(cursor);
    }
    return done;
}

static void summarise_past(struct plan *plan, const struct summariser *summariser,
                           cubby_value *history, cubby_value *rounds) {
    cubby_value **summary = &plan->context->summary;
    cubby_array_remove(history, 0, summarise_history(plan, summariser, history));
    plan->outcome.inexact |= cubby_count(history) + cubby_count(rounds) > 0;
    if (cubby_count(history) == 0) {
        cubby_array_remove(rounds, 0, summary_add(summary, rounds, summariser));
    }
    list_extend(history, rounds);
    summary_add_excerpts(summary, history, summariser->max_tokens);
}

static void replace_past(struct plan *plan) {
    struct context *context = plan->context;
    struct summariser summariser = summariser_of(plan);
    int64_t room = past_tokens(context) - excess_of(plan), spare = 0;
    if (summariser.max_tokens > 0) {
        int64_t growth = summariser.max_tokens - tokens_in_text(cubby_as_text(context->summary));
        int64_t most = scaled(plan, plan->compactor->keep_recent_tokens);
        room -= larger(growth, 0) + SUMMARY_TAG_TOKENS;
        /* Most of the room stays free, so that many requests share the new prefix. */
        spare = smaller(room * 3 / 4, most) - smaller(room / 3, most);
        room = smaller(room / 3, most);
    }
    size_t turn_start = first_kept(context->turn, last_round(context->turn), &room, opens_round);
    size_t end = cubby_count(context->history);
    int64_t generous = room < 0 ? room : room + spare;
    size_t start = first_kept(context->history, end, &room, summary_opens_turn);
    /* The last turn may take more, since the user's message most often refers to it. */
    if (start == end) {
        start = first_kept(context->history, end, &generous, summary_opens_turn);
    }
    CUBBY_AUTO_VALUE cubby_value *history = drop_before(&context->history, start);
    CUBBY_AUTO_VALUE cubby_value *rounds = drop_before(&context->turn, turn_start);
    if (summariser.max_tokens > 0) {
        summarise_past(plan, &summariser, history, rounds);
    }
}

size_t compact_count_messages(const cubby_value *history) {
    size_t count = 0;
    for (size_t i = 0; i < cubby_count(history); i++) {
        count += cubby_get(cubby_at(history, i), "work") == NULL;
    }
    return count;
}

struct compaction compact_history(struct context *context, const struct compactor *compactor,
                                  size_t kept) {
    size_t count = cubby_count(context->history), end = count;
    for (size_t i = count, seen = 0; i-- > 0 && (seen < kept || end == count);) {
        const cubby_value *entry = cubby_at(context->history, i);
        seen += cubby_get(entry, "work") == NULL;
        end = summary_opens_turn(entry) ? i : end;
    }
    /* Nothing has been counted, so a quarter is left for the estimate to be wrong by. */
    struct plan plan = {context, compactor, 1, compactor->max_tokens * 3 / 4};
    plan.outcome.tokens_before = entries_tokens(context->history);
    if (compactor->summary_tokens > 0 && end > 0) {
        CUBBY_AUTO_VALUE cubby_value *old = cubby_value_copy(context->history);
        cubby_array_remove(old, end, cubby_count(old) - end);
        struct summariser summariser = summariser_of(&plan);
        end = summarise_history(&plan, &summariser, old);
    }
    cubby_array_remove(context->history, 0, end);
    plan.outcome.shrank = end > 0;
    return plan.outcome;
}

static void shorten_down_to(const struct plan *plan, cubby_value *entries, int64_t least) {
    shorten_entries(entries, larger(entries_tokens(entries) - excess_of(plan), least));
}

/* Takes what is still in excess from each section in turn. Each keeps a share at first: one long
 * result must not cost the operator's rules, or the summary. */
static void squeeze(struct plan *plan) {
    struct context *context = plan->context;
    trim_passages(context, passages_tokens(context) - excess_of(plan));
    /* More than once, if what went was something that the repair would have dropped anyway. */
    while (excess_of(plan) > 0 && past_tokens(context) > 0) {
        replace_past(plan);
    }
    shorten_down_to(plan, context->turn, free_room(plan) / 2);
    shorten_down_to(plan, context->prompt, plan->target / 4);
    shorten_down_to(plan, context->turn, plan->target / 8);
    trim_files(plan);
    plan->outcome.inexact |= trim_text(plan, &context->summary);
    trim_text(plan, &context->notes);
    shorten_down_to(plan, context->turn, 0);
    shorten_down_to(plan, context->prompt, 0);
}

struct compaction compact(struct context *context, const struct compactor *compactor,
                          int64_t tokens) {
    struct plan plan = {context, compactor, .outcome.tokens_before = tokens};
    if (tokens <= compactor->max_tokens) {
        return plan.outcome;
    }
    int64_t before = total_of(&plan);
    calibrate(&plan, tokens, 0);
    if (cubby_count(context->history) > 0) {
        trim_passages(context, plan.target / 4);
    }
    if (excess_of(&plan) > 0) {
        replace_past(&plan);
    }
    for (int pass = 1; pass <= MAX_PASSES; pass++) {
        /* Again while that helps, since the layout adds to what each section is cut to. */
        for (int64_t was = INT64_MAX, excess; (excess = excess_of(&plan)) > 0 && excess < was;
             was = excess) {
            squeeze(&plan);
        }
        if (excess_of(&plan) > 0) {
            break; /* Nothing is left to take. */
        }
        CUBBY_AUTO_VALUE cubby_value *messages = context_messages(context);
        tokens = compactor->count(compactor->state, messages);
        if (tokens <= compactor->max_tokens) {
            break;
        }
        calibrate(&plan, tokens, pass);
    }
    plan.outcome.shrank = total_of(&plan) < before;
    return plan.outcome;
}
