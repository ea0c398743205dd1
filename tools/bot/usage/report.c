/* Adds the stored sums and the boxes' present figures up, by person and by chat. */
#include "tools/bot/usage/report.h"

#include "tools/host/internal.h"
#include "tools/host/store/address.h"
#include "tools/host/store/box_users.h"
#include "tools/host/store/names.h"

#include <string.h>

#define MAX_PORTIONS_BYTES ((size_t)256 << 20)

/* A part of what one person or chat has used. Its texts are in the tally's `owners`. */
typedef struct portion {
    const char *account, *id;
    token_use use;
    int64_t disk_bytes;
} portion;

typedef struct tally {
    cubby_buffer people, chats; /* Of portions. */
    portion total;
    cubby_value *owners, *other_boxes;
} tally;

static void tally_clear(tally *self) {
    cubby_buffer_clear(&self->people);
    cubby_buffer_clear(&self->chats);
    cubby_value_clear(&self->owners);
    cubby_value_clear(&self->other_boxes);
}

static void portion_add(portion *sum, const portion *more) {
    token_use_add(&sum->use, &more->use, 1);
    sum->disk_bytes += more->disk_bytes;
}

static int tally_add(tally *self, const cubby_value *row, token_use use, int64_t disk_bytes,
                     cubby_error *error) {
    cubby_value *owner = launcher_chat(cubby_get_string(row, "launcher", "")) ?: cubby_object();
    cubby_object_set_take(owner, "payer",
                          cubby_string_text(token_use_payer(cubby_get_string(row, "sender", ""))));
    portion part = {cubby_get_string(owner, "account", NULL), cubby_get_string(owner, "id", ""),
                    use, disk_bytes};
    portion_add(&self->total, &part);
    cubby_buffer_append(&self->chats, &part, sizeof part);
    part.id = cubby_get_string(owner, "payer", "");
    part.disk_bytes = cubby_get_int(row, "is_shared", 0) ? 0 : disk_bytes;
    cubby_buffer_append(&self->people, &part, sizeof part);
    cubby_array_push_take(self->owners, owner);
    return cubby_value_failed(self->owners) ? cubby_fail_memory(error) : 0;
}

static cubby_value *other_box(const cubby_value *box) {
    return CUBBY_OBJECT_OF(
        {"id", cubby_value_ref(cubby_get(box, "id"))},
        {"door", cubby_value_ref(cubby_get(box, "door"))},
        {"name", cubby_string(cubby_get_string(box, "label", cubby_get_string(box, "name", "")))},
        {"used_at_ms", cubby_value_ref(cubby_get(box, "used_at_ms"))},
        {"cpu_ms", cubby_int(cubby_get_int(box, "cpu_ms", 0))},
        {"disk_bytes", cubby_int(cubby_get_int(box, "size_bytes", 0))});
}

/* A chat's usual box has its launcher for a name, and stays when its users are forgotten. */
static cubby_value *unrecorded_user(const cubby_value *box) {
    const char *name = cubby_get_string(box, "name", "");
    CUBBY_AUTO_VALUE cubby_value *chat = launcher_chat(name);
    return chat && cubby_text_equals(cubby_get_text(box, "door"), BOX_DOOR)
               ? CUBBY_OBJECT_OF({"launcher", cubby_string(name)}, {"is_shared", cubby_int(1)})
               : NULL;
}

static int tally_box(tally *self, database *chats, const cubby_value *box, use_period period,
                     cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *user = NULL;
    const char *tenant = cubby_get_string(box, "tenant", "");
    if (chats && cubby_text_equals(cubby_get_text(box, "door"), BOX_DOOR)) {
        CUBBY_TRY(box_users_find(chats, *tenant ? tenant : NULL, cubby_get_string(box, "name", ""),
                                 &user, error));
    }
    user = user || !chats ? user : unrecorded_user(box);
    if (!user) {
        cubby_array_push_take(self->other_boxes, other_box(box));
        return 0;
    }
    int64_t at = cubby_get_int(user, "ended_at", 0), cpu_ms = cubby_get_int(box, "cpu_ms", 0);
    int64_t unpaid_ms = cpu_ms - cubby_get_int(user, "box_cpu_ms", cpu_ms);
    bool counts = unpaid_ms > 0 && at >= period.since && at < period.until;
    return tally_add(self, user, (token_use){.cpu_ms = counts ? unpaid_ms : 0},
                     cubby_get_int(box, "size_bytes", 0), error);
}

static int by_owner(const void *left, const void *right) {
    const portion *one = left, *other = right;
    return strcmp(one->account ?: "", other->account ?: "") ?: strcmp(one->id, other->id);
}

static int larger_first(int64_t one, int64_t other) {
    return (one < other) - (one > other);
}

static int by_use(const void *left, const void *right) {
    const portion *one = left, *other = right;
    return larger_first(token_use_total(&one->use), token_use_total(&other->use))
               ?: larger_first(one->use.cpu_ms, other->use.cpu_ms)
               ?: larger_first(one->disk_bytes, other->disk_bytes) ?: by_owner(left, right);
}

static cubby_value *figures_of(const portion *sum) {
    cubby_value *figures = token_use_value(&sum->use);
    cubby_object_remove(figures, "unreported_calls");
    cubby_object_set_take(figures, "tokens", cubby_int(token_use_total(&sum->use)));
    cubby_object_set_take(figures, "disk_bytes", cubby_int(sum->disk_bytes));
    return figures;
}

/* Leaves one portion for each owner, the largest first, and gives their number. */
static size_t portions_join(portion *all, size_t count) {
    if (count == 0) {
        return 0;
    }
    qsort(all, count, sizeof *all, by_owner);
    size_t last = 0;
    for (size_t i = 1; i < count; i++) {
        if (by_owner(&all[last], &all[i]) == 0) {
            portion_add(&all[last], &all[i]);
        } else {
            all[++last] = all[i];
        }
    }
    qsort(all, last + 1, sizeof *all, by_use);
    return last + 1;
}

typedef cubby_value *namer(database *database, const char *account, const char *id);

static cubby_value *rows_of(database *chats, cubby_buffer *portions, namer *name_of) {
    portion *all = (portion *)(void *)portions->data;
    size_t count = portions_join(all, portions->size / sizeof *all);
    cubby_value *rows = cubby_array();
    for (const portion *each = all; count-- > 0; each++) {
        if (each->use.turns + each->use.calls + each->use.cpu_ms + each->disk_bytes == 0) {
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *figures = figures_of(each);
        cubby_value *row = CUBBY_OBJECT_OF({"name", name_of(chats, each->account, each->id)},
                                           {"account", cubby_string(each->account)},
                                           {"id", cubby_string(each->id)});
        cubby_object_merge(row, figures);
        cubby_array_push_take(rows, row);
    }
    return rows;
}

static int by_cpu(const void *left, const void *right) {
    const cubby_value *const *one = left, *const *other = right;
    return larger_first(cubby_get_int(*one, "cpu_ms", 0), cubby_get_int(*other, "cpu_ms", 0))
               ?: strcmp(cubby_get_string(*one, "name", ""), cubby_get_string(*other, "name", ""));
}

static cubby_value *busiest_first(const cubby_value *boxes) {
    size_t count = cubby_count(boxes);
    CUBBY_AUTO_FREE const cubby_value **order = calloc(count + 1, sizeof(cubby_value *));
    if (!order) {
        return cubby_value_ref(boxes);
    }
    for (size_t i = 0; i < count; i++) {
        order[i] = cubby_at(boxes, i);
    }
    qsort(order, count, sizeof(cubby_value *), by_cpu);
    cubby_value *sorted = cubby_array();
    for (size_t i = 0; i < count; i++) {
        cubby_array_push_take(sorted, cubby_value_ref(order[i]));
    }
    return sorted;
}

int usage_report(database *chats, const cubby_value *boxes, use_period period, cubby_value **report,
                 cubby_error *error) {
    CUBBY_CLEANUP(tally_clear)
    tally all = {cubby_buffer_init(MAX_PORTIONS_BYTES), cubby_buffer_init(MAX_PORTIONS_BYTES),
                 .owners = cubby_array(), .other_boxes = cubby_array()};
    CUBBY_AUTO_VALUE cubby_value *sums = NULL;
    CUBBY_TRY(chats ? token_use_list(chats, period, &sums, error) : 0);
    for (size_t i = 0; i < cubby_count(sums); i++) {
        CUBBY_TRY(tally_add(&all, cubby_at(sums, i), token_use_from(cubby_at(sums, i)), 0, error));
    }
    for (size_t i = 0; i < cubby_count(boxes); i++) {
        CUBBY_TRY(tally_box(&all, chats, cubby_at(boxes, i), period, error));
    }
    CUBBY_TRY(cubby_buffer_check(&all.people, "the report", error));
    CUBBY_TRY(cubby_buffer_check(&all.chats, "the report", error));
    *report = CUBBY_OBJECT_OF({"people", rows_of(chats, &all.people, names_of_person)},
                              {"chats", rows_of(chats, &all.chats, names_of_chat)},
                              {"total", figures_of(&all.total)},
                              {"other_boxes", busiest_first(all.other_boxes)});
    return cubby_value_failed(*report) ? cubby_fail_memory(error) : 0;
}
