/* Who may talk, and where their messages go. */
#include "tools/bot/access.h"

#include "tools/bot/commands.h"

#include <stdlib.h>
#include <string.h>

struct access_rules {
    const access_account *accounts;
    size_t count;
};

int access_open(const char *state_dir, const access_account *accounts, size_t count,
                access_rules **opened, cubby_error *error) {
    (void)state_dir;
    if (!(*opened = malloc(sizeof **opened))) {
        return cubby_fail_memory(error);
    }
    **opened = (access_rules){accounts, count};
    return 0;
}

void access_close(access_rules *self) {
    free(self);
}

static const access_account *account_of(const access_rules *self, const chat_name *chat) {
    const access_account *account = self->accounts;
    while (strcmp(account->name, chat->account) != 0) {
        account++;
    }
    return account;
}

static bool lists(const cubby_value *ids, const char *id) {
    for (size_t i = 0; id && i < cubby_count(ids); i++) {
        if (cubby_text_equals(cubby_as_text(cubby_at(ids, i)), id)) {
            return true;
        }
    }
    return false;
}

static bool may_talk(const access_rules *self, const chat_name *chat, const char *person) {
    const access_account *account = account_of(self, chat);
    return lists(account->admins, person) || lists(account->allow, person) ||
           lists(account->allow, chat->id) || lists(account->allow, "*");
}

host_route access_route(access_rules *self, const host_message *message) {
    return may_talk(self, &message->chat, message->sender ?: message->chat.id)
               ? slash_route(message)
               : HOST_IGNORED;
}

int access_run_command(access_rules *self, host *host, const host_message *message,
                       cubby_value **reply, cubby_error *error) {
    (void)self;
    return slash_run(host, message, reply, error);
}

bool access_is_admin(access_rules *self, const host_message *message) {
    return lists(account_of(self, &message->chat)->admins, message->sender ?: message->chat.id);
}

bool access_may_join(access_rules *self, const chat_name *chat, const char *inviter) {
    return !chat->group || may_talk(self, chat, inviter);
}
