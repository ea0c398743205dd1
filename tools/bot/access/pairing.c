/* Strangers share one slow rate, since a platform counts what they are sent against the whole
 * account. Each has a small part of it, so that only a crowd can use it up. */
#include "tools/bot/access/pairing.h"

#include "tools/bot/access/strangers.h"

#include <cubby/log.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define BURST 5
#define EVERY_MS ((int64_t)20000)
#define MAX_FOR_ONE 3 /* Replies, and invitations, in the life of a stranger's code. */

_Static_assert(2 * (BURST + CODE_LIFE_MS / EVERY_MS) < MAX_STRANGERS,
               "no crowd pushes out a code that somebody was told");

static bool spend(pairing *self, int64_t *spent_ms) {
    CUBBY_LOCK(&self->lock);
    int64_t now = cubby_now_ms(), after = MAX(*spent_ms, now) + EVERY_MS;
    bool has_room = after - now <= BURST * EVERY_MS;
    *spent_ms = has_room ? after : *spent_ms;
    return has_room;
}

/* Not through the log, whose level may hide it. */
int pairing_offer(pairing *self, cubby_error *error) {
    bool has_admin = false;
    CUBBY_LOCK(&self->lock);
    CUBBY_TRY(roster_has_admin(&self->roster, &has_admin, error));
    if (!has_admin && cubby_now_ms() >= self->admin_code_ends_ms) {
        self->admin_code = code_new(ADMIN_CODE_LETTERS);
        self->admin_code_ends_ms = cubby_now_ms() + CODE_LIFE_MS;
        fprintf(stderr,
                "cubby: %s has no admin. To become its admin, send it this code within an hour: "
                "%s\n",
                self->roster.account->name, self->admin_code.text);
    }
    return 0;
}

/* Its time says nothing of how many letters were right. */
static bool knows_locked(const pairing *self, pairing_code code) {
    int differences = 0;
    for (size_t i = 0; i < sizeof code.text; i++) {
        differences |= code.text[i] ^ self->admin_code.text[i];
    }
    return code.text[0] && differences == 0;
}

bool pairing_knows(pairing *self, pairing_code code) {
    CUBBY_LOCK(&self->lock);
    return knows_locked(self, code);
}

int pairing_claim(pairing *self, const char *sender, const char *name, pairing_code code,
                  cubby_error *error) {
    bool has_admin = false;
    CUBBY_LOCK(&self->lock);
    CUBBY_TRY(roster_has_admin(&self->roster, &has_admin, error));
    if (has_admin || !knows_locked(self, code) || cubby_now_ms() >= self->admin_code_ends_ms) {
        return 0;
    }
    CUBBY_TRY(roster_set(&self->roster, sender, name, STANDING_ADMIN, NULL, error));
    self->admin_code_ends_ms = 0;
    cubby_log(CUBBY_LOG_INFO, "%s is now the admin of %s", sender, self->roster.account->name);
    return 1;
}

int pairing_greet(pairing *self, const host_message *message, bool has_wrong_code,
                  cubby_value **reply, cubby_error *error) {
    const char *id = host_message_sender(message);
    CUBBY_AUTO_VALUE cubby_value *row = NULL;
    CUBBY_TRY(pairing_offer(self, error));
    CUBBY_TRY(strangers_note(&self->roster, id, message->sender_name, &row, error));
    bool was_told = cubby_text_equals(cubby_get_text(row, "told_in"), message->chat.id);
    if ((was_told && !has_wrong_code) || cubby_get_int(row, "tellings", 0) >= MAX_FOR_ONE ||
        !spend(self, &self->replies_spent_ms)) {
        return 0;
    }
    bool has_admin = false;
    CUBBY_TRY(roster_has_admin(&self->roster, &has_admin, error));
    CUBBY_TRY(strangers_count(&self->roster, id, message->chat.id, error));
    const char *first = has_wrong_code ? PAIRING_WRONG_CODE : message->unreadable;
    *reply = cubby_string_printf(
        "%s%sThis bot is private. Give its admin the code %s within an hour. I will tell you when "
        "they have let you in.%s",
        first ?: "", first ? "\n" : "", cubby_get_string(row, "code", ""),
        has_admin ? "" : "\nIf you run this bot, send me the newest code from its terminal.");
    return 0;
}

bool pairing_may_join(pairing *self, const char *inviter) {
    CUBBY_AUTO_VALUE cubby_value *row = NULL;
    return strangers_note(&self->roster, inviter, NULL, &row, NULL) == 0 &&
           cubby_get_int(row, "joins", 0) < MAX_FOR_ONE && spend(self, &self->joins_spent_ms) &&
           strangers_count(&self->roster, inviter, NULL, NULL) == 0;
}
