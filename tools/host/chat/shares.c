/* Anybody who may talk can open threads and rooms without end, so a limit for each chat is not
 * enough. */
#include "tools/host/internal.h"

#define MAX_WAITING_IN_ACCOUNT 10000
#define MAX_WAITING_OF_SENDER 200
#define MAX_TURNS_OF_SENDER 10
#define MAX_COMMANDS_OF_SENDER 4

/* Of the host's hundred. The first holds only where there are several accounts. */
#define MAX_TURNS_OF_ACCOUNT 80
#define MAX_FILE_TURNS 70

/* A turn holds its pictures several times over, so only a few that have any begin at once. One that
 * goes on for longer than this no longer keeps others from beginning. */
#define PLACE_KEPT_MS 20000

turn_load load_of(const cubby_value *attachments) {
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        if (attachment_is_remote_picture(cubby_at(attachments, i))) {
            return LOAD_PICTURES;
        }
    }
    return cubby_count(attachments) > 0 ? LOAD_FILES : LOAD_WORDS;
}

static const char *sender_of(const cubby_value *message) {
    return cubby_get_string(message, "sender", "");
}

static void count(cubby_value **by_sender, const char *sender, int64_t more) {
    int64_t sum = cubby_get_int(*by_sender, sender, 0) + more;
    *by_sender = *by_sender ?: cubby_object();
    if (sum > 0) {
        cubby_object_set_take(*by_sender, sender, cubby_int(sum));
    } else {
        cubby_object_remove(*by_sender, sender);
    }
}

bool shares_have_room_locked(const chat *self, const cubby_value *message) {
    const account *owner = self->account;
    return owner->waiting < MAX_WAITING_IN_ACCOUNT &&
           (chat_is_local(self) ||
            cubby_get_int(owner->waiting_of, sender_of(message), 0) < MAX_WAITING_OF_SENDER);
}

void shares_count_waiting_locked(const chat *self, const cubby_value *message, int64_t more) {
    self->account->waiting += (size_t)more;
    count(&self->account->waiting_of, sender_of(message), more);
}

static int64_t *first_free_place(shares *all) {
    int64_t *first = all->picture_places;
    for (size_t i = 1; i < CUBBY_COUNT(all->picture_places); i++) {
        first = all->picture_places[i] < *first ? &all->picture_places[i] : first;
    }
    return first;
}

static task_kind kind_of(bool is_turn) {
    return is_turn ? TASK_TURN : TASK_COMMAND;
}

int64_t shares_due_locked(const chat *self, bool is_turn, const cubby_value *message,
                          turn_load load) {
    chats *all = &self->host->chats;
    const account *owner = self->account;
    if (chat_is_local(self)) {
        return 0;
    }
    bool has_others = all->account_count > 2; /* The first is the local one. */
    if (cubby_get_int(owner->running_of[kind_of(is_turn)], sender_of(message), 0) >=
            (is_turn ? MAX_TURNS_OF_SENDER : MAX_COMMANDS_OF_SENDER) ||
        (is_turn && has_others && owner->running[TASK_TURN] >= MAX_TURNS_OF_ACCOUNT) ||
        (load >= LOAD_FILES && all->shares.file_turns >= MAX_FILE_TURNS) ||
        (load == LOAD_PICTURES && all->shares.picture_waiters > 0)) {
        return CUBBY_NEVER;
    }
    return load == LOAD_PICTURES ? *first_free_place(&all->shares) : 0;
}

static void take_place(shares *all, share *own) {
    own->place = first_free_place(all);
    *own->place = own->place_ms = cubby_now_ms() + PLACE_KEPT_MS;
}

static void leave_place(share *own) {
    if (own->place && *own->place == own->place_ms) {
        *own->place = 0;
    }
    own->place = NULL;
}

void shares_take_locked(chat *self, bool is_turn, const cubby_value *message) {
    shares *all = &self->host->chats.shares;
    share *own = &self->shares[kind_of(is_turn)];
    int64_t load = cubby_get_int(message, "load", LOAD_WORDS);
    *own = (share){cubby_string(sender_of(message)), load >= LOAD_FILES};
    count(&self->account->running_of[kind_of(is_turn)], sender_of(message), 1);
    all->file_turns += own->has_files;
    if (load == LOAD_PICTURES) {
        take_place(all, own);
    }
}

void shares_give_back_locked(chat *self, bool is_turn) {
    share *own = &self->shares[kind_of(is_turn)];
    count(&self->account->running_of[kind_of(is_turn)], cubby_as_string(own->sender, ""), -1);
    cubby_value_clear(&own->sender);
    self->host->chats.shares.file_turns -= own->has_files;
    leave_place(own);
}

/* Only a picture that the platform had to be asked about is not known when its turn begins. A stop
 * cancels with the lock held, so this must not watch the cancel; it is woken after that. */
static int await_place_locked(chats *all, share *own, cubby_wait wait, cubby_error *error) {
    for (int64_t left; (left = *first_free_place(&all->shares) - cubby_now_ms()) > 0;) {
        CUBBY_TRY(cubby_wait_check(wait, "other pictures", error));
        cubby_wait_cond(cubby_wait_for(left), &all->changed, &all->lock, "other pictures", NULL);
    }
    take_place(&all->shares, own);
    return 0;
}

int shares_settle_place(host_turn *turn, bool is_needed, cubby_wait wait, cubby_error *error) {
    chats *all = &turn->host->chats;
    share *own = &turn->chat->shares[TASK_TURN];
    CUBBY_LOCK(&all->lock);
    if (!turn->is_queued || is_needed == (own->place != NULL)) {
        return 0;
    }
    int code = 0;
    if (is_needed) {
        all->shares.picture_waiters++;
        code = await_place_locked(all, own, wait, error);
        all->shares.picture_waiters--;
    } else {
        leave_place(own);
    }
    chats_advance_locked(turn->host);
    return code;
}
