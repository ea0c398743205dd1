/* How fast an account may send. Answers go until the platform says to wait, and then take turns.
 * Drafts go only while half of the burst is left, so that the rest is there for answers. */
#include "tools/host/internal.h"

#include <string.h>
#include <sys/param.h>

#define LINE_STEP_MS 50
#define SECOND_LINE_MS 500

typedef struct chat_rate {
    LIST_ENTRY(chat_rate) link;
    rate_use use;
    char id[];
} chat_rate;

void rates_clear(rates *own) {
    for (chat_rate *one = LIST_FIRST(&own->chats), *next; one; one = next) {
        next = LIST_NEXT(one, link);
        free(one);
    }
}

static platform_rate rate_of(const chat *self) {
    const platform *given = chat_platform(self);
    return self->name.group ? given->limits.group_rate : given->limits.private_rate;
}

/* Forgets the chats that have all their burst again. */
static rate_use *find_use(const chat *self) {
    rate_use *found = NULL;
    int64_t now = cubby_now_ms();
    for (chat_rate *one = LIST_FIRST(&self->account->rates.chats), *next; one; one = next) {
        next = LIST_NEXT(one, link);
        if (strcmp(one->id, self->name.id) == 0) {
            found = &one->use;
        } else if (MAX(one->use.full_ms, one->use.held_ms) < now) {
            LIST_REMOVE(one, link);
            free(one);
        }
    }
    return found;
}

static rate_use use_of(const chat *self) {
    const rate_use *found = find_use(self);
    return found ? *found : (rate_use){0};
}

static rate_use *make_use(const chat *self) {
    rate_use *found = find_use(self);
    size_t size = strlen(self->name.id) + 1;
    chat_rate *made = found ? NULL : calloc(1, sizeof *made + size);
    if (!made) {
        return found ?: &self->account->rates.own;
    }
    memcpy(made->id, self->name.id, size);
    LIST_INSERT_HEAD(&self->account->rates.chats, made, link);
    return &made->use;
}

/* When a message can go and leave `kept` of the burst. */
static int64_t room_ms(rate_use use, platform_rate rate, int64_t kept) {
    int64_t room = rate.burst ? use.full_ms - (rate.burst - kept - 1) * rate.interval_ms : 0;
    return MAX(room, use.held_ms);
}

/* A server that has taken twice its burst with no complaint allows more than its default. */
static void count_locked(chat *self) {
    int64_t now = cubby_now_ms();
    platform_rate own = rate_of(self), shared = chat_platform(self)->limits.account_rate;
    if (own.burst) {
        rate_use *use = make_use(self);
        use->full_ms =
            MIN(MAX(use->full_ms, now) + own.interval_ms, now + own.burst * own.interval_ms);
    }
    rate_use *all = &self->account->rates.own;
    all->full_ms = MAX(all->full_ms, now) + shared.interval_ms;
    if (all->full_ms - MAX(now, all->held_ms) > 2 * shared.burst * shared.interval_ms) {
        all->full_ms = now;
    }
}

void rate_count(chat *self) {
    CUBBY_LOCK(&self->host->chats.lock);
    count_locked(self);
}

/* When the wait ends there is room for one message. */
void rate_hold(chat *self, int64_t wait_ms) {
    bool is_shared = chat_platform(self)->limits.shares_rate;
    platform_rate rate = is_shared ? chat_platform(self)->limits.account_rate : rate_of(self);
    CUBBY_LOCK(&self->host->chats.lock);
    rate_use *use = is_shared ? &self->account->rates.own : make_use(self);
    use->held_ms = MAX(use->held_ms, cubby_now_ms() + MIN(wait_ms, MAX_RETRY_AFTER_MS));
    use->full_ms = use->held_ms + MAX(rate.burst - 1, 0) * rate.interval_ms;
}

int64_t rate_held_locked(chat *self) {
    const rates *all = &self->account->rates;
    int64_t own = use_of(self).held_ms;
    return MAX(MAX(own, all->own.held_ms), MAX(all->line_ms[0], all->line_ms[1]));
}

int64_t rate_draft_locked(chat *self) {
    platform_rate own = rate_of(self), shared = chat_platform(self)->limits.account_rate;
    int64_t in_chat = room_ms(use_of(self), own, own.burst / 2);
    int64_t in_account = room_ms(self->account->rates.own, shared, shared.burst / 2);
    int64_t held = rate_held_locked(self);
    return MAX(MAX(in_chat, in_account), held);
}

bool rate_claim_draft(chat *self) {
    CUBBY_LOCK(&self->host->chats.lock);
    bool has_room = rate_draft_locked(self) <= cubby_now_ms();
    if (has_room) {
        count_locked(self);
    }
    return has_room;
}

/* After a wait of the whole account, its chats try one by one, so that one refusal tells all the
 * rest. Those that are in the middle of many replies stand in a second line, behind the others. */
int64_t rate_claim_reply(chat *self) {
    sender *own = &self->sender;
    rates *all = &self->account->rates;
    CUBBY_LOCK(&self->host->chats.lock);
    int64_t now = cubby_now_ms();
    int64_t in_chat =
        own->in_a_row ? room_ms(use_of(self), rate_of(self), 0) : use_of(self).held_ms;
    bool had_place = own->has_place;
    own->has_place =
        in_chat <= now && (all->own.held_ms > now || (!had_place && all->line_ms[0] > now));
    if (!own->has_place) {
        return in_chat;
    }
    int64_t place = MAX(all->own.held_ms + (own->in_a_row ? SECOND_LINE_MS : 0),
                        MAX(all->line_ms[0], all->line_ms[own->in_a_row]));
    all->line_ms[own->in_a_row] = place + LINE_STEP_MS;
    return place;
}
