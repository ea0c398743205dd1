/* What somebody is told before they confirm. */
#include "tools/bot/forget/plan.h"

#include <inttypes.h>

#define MIB ((double)(1 << 20))

typedef struct summary {
    const forget_plan *plan;
    const char *their, *them;
    cubby_buffer *out;
} summary;

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

static int append_whole(const summary *self, cubby_error *error) {
    int64_t messages = 0;
    CUBBY_TRY(forget_tables_count(self->plan, "history", &messages, error));
    size_t chats = cubby_count(self->plan->chats);
    if (self->plan->target.chat) {
        cubby_buffer_append_string(self->out, "- the chat");
    } else if (cubby_count(self->plan->launchers) > 0) {
        cubby_buffer_printf(self->out, "- %s private chat%s", self->their, chats > 1 ? "s" : "");
    } else {
        return 0;
    }
    cubby_buffer_printf(self->out,
                        ": %" PRId64 " message%s in all conversations and threads, with the notes "
                        "and summaries\n",
                        messages, plural(messages));
    return 0;
}

static int append_part(const summary *self, cubby_error *error) {
    int64_t groups = (int64_t)cubby_count(self->plan->shared_chats), messages = 0;
    CUBBY_TRY(forget_part_count(self->plan, &messages, error));
    if (groups > 0) {
        cubby_buffer_printf(self->out,
                            "- %s part in %" PRId64 " group%s: %" PRId64 " message%s from or to "
                            "%s, %s other talk and %s notes there, and quotations and summaries of "
                            "all that\n",
                            self->their, groups, plural(groups), messages, plural(messages),
                            self->them, self->their, self->their);
    }
    return 0;
}

static void append_boxes(const summary *self) {
    size_t count = cubby_count(self->plan->boxes);
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += cubby_get_int(cubby_at(self->plan->boxes, i), "size_bytes", 0);
    }
    if (count > 0) {
        cubby_buffer_printf(self->out, "- %zu box%s, with every file in %s", count,
                            count == 1 ? "" : "es", count == 1 ? "it" : "them");
        if (bytes >= 1 << 20) {
            cubby_buffer_printf(self->out, " (about %.0f MiB)", (double)bytes / MIB);
        }
        cubby_buffer_append_string(self->out, "\n");
    }
}

static int append_rows(const summary *self, const char *table, const char *thing,
                       cubby_error *error) {
    int64_t count = 0;
    CUBBY_TRY(forget_tables_count(self->plan, table, &count, error));
    if (count > 0) {
        cubby_buffer_printf(self->out, "- %" PRId64 " %s%s\n", count, thing, plural(count));
    }
    return 0;
}

static void append_kept(const summary *self) {
    const forget_plan *plan = self->plan;
    cubby_buffer_append_string(self->out, "This stays:\n");
    if (plan->kept_boxes > 0) {
        cubby_buffer_printf(self->out, "- %zu shared box%s, with any files that came from %s\n",
                            plan->kept_boxes, plan->kept_boxes == 1 ? "" : "es",
                            plan->target.chat ? "this chat" : self->them);
    }
    if (cubby_count(plan->shared_chats) > 0) {
        cubby_buffer_printf(self->out,
                            "- other members' messages and notes, and the answers to them, also "
                            "where they speak of %s\n",
                            self->them);
    }
    cubby_buffer_append_string(
        self->out, plan->target.account
                       ? "- who may talk to the bot, and today's count against a daily cap\n"
                         "- copies elsewhere: in the chat app, with the model's provider, and in "
                         "earlier backups\n"
                       : "- copies elsewhere: delivered files, the model's provider, and earlier "
                         "backups\n");
}

int forget_plan_describe(const forget_plan *plan, bool to_person, cubby_buffer *out,
                         cubby_error *error) {
    summary self = {plan, to_person ? "your" : "their", to_person ? "you" : "them", out};
    cubby_buffer_append_string(out, "This will be deleted, and cannot be brought back:\n");
    CUBBY_TRY(append_whole(&self, error));
    CUBBY_TRY(append_part(&self, error));
    append_boxes(&self);
    CUBBY_TRY(append_rows(&self, "schedules", "schedule", error));
    CUBBY_TRY(append_rows(&self, "jobs", "running job", error));
    cubby_buffer_printf(out,
                        "- %s name, log lines and usage figures, and whatever is still running or "
                        "waiting for %s\n",
                        plan->target.chat ? "its" : self.their,
                        plan->target.chat ? "it" : self.them);
    append_kept(&self);
    return 0;
}
