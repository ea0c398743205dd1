/* Where each message goes, by who sent it. */
#include "tools/bot/access.h"

#include "tools/bot/access/member_commands.h"
#include "tools/bot/access/pairing.h"
#include "tools/bot/access/welcome.h"
#include "tools/bot/forget/digest.h"
#include "tools/bot/forget/watch.h"

#include <cubby/log.h>
#include <stdlib.h>
#include <string.h>

struct access_rules {
    database *database; /* Its own connection, so that no check waits for the host's syncs. */
    welcomer welcomer;
    forget_watch *watch;
    size_t count;
    pairing accounts[];
};

static int start(access_rules *self, const char *state_dir, const access_account *accounts,
                 cubby_error *error) {
    CUBBY_TRY(host_open_database(state_dir, &self->database, error));
    self->welcomer =
        (welcomer){self->database, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < self->count; i++) {
        self->accounts[i] = (pairing){{self->database, &accounts[i]}, PTHREAD_MUTEX_INITIALIZER};
    }
    return 0;
}

int access_offer_codes(access_rules *self, cubby_error *error) {
    for (size_t i = 0; i < self->count; i++) {
        CUBBY_TRY(pairing_offer(&self->accounts[i], error));
    }
    return 0;
}

int access_open(const char *state_dir, const access_account *accounts, size_t count,
                access_rules **opened, cubby_error *error) {
    access_rules *made = calloc(1, sizeof *made + count * sizeof *made->accounts);
    if (!made) {
        return cubby_fail_memory(error);
    }
    made->count = count;
    int code = start(made, state_dir, accounts, error);
    if (code < 0) {
        access_close(made);
        return code;
    }
    *opened = made;
    return 0;
}

void access_start(access_rules *self, host *host) {
    welcomer_wake(&self->welcomer, host);
    cubby_error error;
    if (forget_watch_open(host, &self->watch, &error) < 0) {
        cubby_log(CUBBY_LOG_ERROR, "nobody can be forgotten until the bot is started again: %s",
                  error.message);
    }
}

void access_stop(access_rules *self) {
    if (self) {
        forget_watch_close(CUBBY_MOVE(self->watch));
        welcomer_stop(&self->welcomer);
    }
}

void access_close(access_rules *self) {
    if (self) {
        database_close(self->database);
        free(self);
    }
}

static pairing *account_of(access_rules *self, const chat_name *chat) {
    pairing *account = self->accounts;
    while (strcmp(account->roster.account->name, chat->account) != 0) {
        account++;
    }
    return account;
}

static int standing_in(access_rules *self, const chat_name *chat, const char *person,
                       standing *found, cubby_error *error) {
    return roster_standing(&account_of(self, chat)->roster, person, chat, found, error);
}

typedef struct judgement {
    standing standing;
    pairing_code code; /* If the message is a try at becoming the first admin. */
} judgement;

/* A code is kept from the history and the model also if it is mistyped, used, or sent to the wrong
 * account. */
static int judge(access_rules *self, const host_message *message, judgement *judged,
                 cubby_error *error) {
    const chat_name *chat = &message->chat;
    *judged = (judgement){0};
    CUBBY_TRY(standing_in(self, chat, host_message_sender(message), &judged->standing, error));
    pairing_code code = code_find(message->text, ADMIN_CODE_LETTERS);
    if (code.text[0]) {
        bool has_admin = false, is_known = false;
        CUBBY_TRY(roster_has_admin(&account_of(self, chat)->roster, &has_admin, error));
        for (size_t i = 0; i < self->count; i++) {
            is_known |= pairing_knows(&self->accounts[i], code);
        }
        judged->code = !has_admin || is_known ? code : judged->code;
    }
    return 0;
}

/* A message that cannot be judged fails as a command, so that its platform gives it again. */
host_route access_route(access_rules *self, const host_message *message) {
    if (forgotten_message_is(self->database, message)) {
        return HOST_IGNORED;
    }
    judgement judged;
    if (judge(self, message, &judged, NULL) < 0 || judged.code.text[0] ||
        (judged.standing == STANDING_STRANGER && !message->chat.group)) {
        return HOST_COMMAND_AT_ONCE;
    }
    return judged.standing < STANDING_ALLOWED
               ? HOST_IGNORED
               : member_route(message, judged.standing == STANDING_ADMIN);
}

int access_run_command(access_rules *self, host *host, const host_message *message,
                       cubby_value **reply, cubby_error *error) {
    pairing *account = account_of(self, &message->chat);
    judgement judged;
    CUBBY_TRY(judge(self, message, &judged, error));
    bool has_code = judged.code.text[0];
    int claimed = has_code ? pairing_claim(account, host_message_sender(message),
                                           message->sender_name, judged.code, error)
                           : 0;
    CUBBY_TRY(claimed);
    if (claimed) {
        *reply = cubby_string("You are now this bot's admin. Ask me something, or send /help.");
        return 0;
    }
    if (judged.standing < STANDING_ALLOWED) {
        bool greets = judged.standing == STANDING_STRANGER && !message->chat.group;
        CUBBY_TRY(greets ? pairing_greet(account, message, has_code, reply, error) : 0);
        if (*reply) {
            welcomer_wake(&self->welcomer, host);
        }
        return 0;
    }
    if (has_code) {
        *reply = message->overheard ? NULL : cubby_string(PAIRING_WRONG_CODE);
        return pairing_offer(account, error);
    }
    return member_run(&account->roster, host, message, judged.standing == STANDING_ADMIN, reply,
                      error);
}

bool access_is_admin(access_rules *self, const host_message *message) {
    standing found = STANDING_STRANGER;
    return standing_in(self, &message->chat, host_message_sender(message), &found, NULL) == 0 &&
           found == STANDING_ADMIN;
}

/* They were in when their message came, and a failure to read says nothing against that. */
bool access_may_talk(access_rules *self, const chat_name *chat, const char *sender) {
    standing found = STANDING_STRANGER;
    return standing_in(self, chat, sender, &found, NULL) < 0 || found >= STANDING_ALLOWED;
}

bool access_may_join(access_rules *self, const chat_name *chat, const char *inviter) {
    standing found = STANDING_STRANGER;
    if (standing_in(self, chat, inviter, &found, NULL) < 0) {
        return false;
    }
    return found >= STANDING_ALLOWED || (found == STANDING_STRANGER && !chat->group && inviter &&
                                         pairing_may_join(account_of(self, chat), inviter));
}
