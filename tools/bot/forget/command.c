/* /forget asks, and /forget yes goes ahead. With a note's number, or `all`, it is the plugin's. */
#include "tools/bot/commands.h"
#include "tools/bot/forget/digest.h"
#include "tools/bot/forget/erase.h"
#include "tools/bot/forget/watch.h"
#include "tools/host/internal.h"

#include <string.h>

#define BOXES_TIMEOUT_MS 30000
#define CONFIRM_MINUTES 5
#define MAX_IN_HOUR 3 /* For a member, since all chats wait while the database is written anew. */

/* Either way, so that a clock that was set back keeps no question open. */
#define EXPIRED "abs(:now - at_ms) > :life"
#define OWN_QUESTION                                                                      \
    "account IS :account AND chat = :chat AND thread IS :thread AND is_group = :is_group" \
    " AND sender = :sender"

#define FORGET_YOU "Shall I forget you, here and in every other chat?\n"

/* A group is not told what else somebody has with the bot. */
static const char IN_PUBLIC[] = FORGET_YOU
    "This will be deleted, and cannot be brought back:\n"
    "- any private chat with me, and your own boxes with every file in them\n"
    "- in all groups: your messages, my answers to them, and your notes, schedules and jobs\n"
    "- your name, log lines and usage figures\n"
    "Shared boxes, other members' messages and the copies in the chat app stay.\n";

static const char WHICH[] =
    "To delete what I have of you, in this chat and all others, send /forget me. To delete "
    "everything about this group, an admin sends /forget chat. Both ask before they delete. To "
    "erase only a note, send /forget with its number from /notes.";

typedef enum wish {
    WISH_NONE,
    WISH_BARE,
    WISH_ME,
    WISH_CHAT,
    WISH_YES,
    WISH_NO
} wish;

static wish wish_of(cubby_text argument) {
    static const struct {
        const char *word;
        wish meaning;
    } words[] = {{"", WISH_BARE},     {"me", WISH_ME},      {"everything", WISH_ME},
                 {"chat", WISH_CHAT}, {"group", WISH_CHAT}, {"yes", WISH_YES},
                 {"no", WISH_NO}};
    argument.size -= argument.size > 1 && cubby_text_ends_with(argument, ".");
    for (size_t i = 0; i < CUBBY_COUNT(words); i++) {
        if (cubby_text_is_word(argument, words[i].word)) {
            return words[i].meaning;
        }
    }
    return WISH_NONE;
}

/* On a network a yes is not stored, and waits for no turn. At a terminal it is carried out in the
 * chat's own queue. */
host_route slash_forget_route(bool is_local, cubby_text argument) {
    wish wanted = wish_of(argument);
    return wanted == WISH_NONE  ? HOST_TO_AGENT
           : is_local           ? HOST_COMMAND_QUEUED
           : wanted == WISH_YES ? HOST_COMMAND_AT_ONCE
                                : HOST_COMMAND_NOW;
}

static int run_take(const slash_call *call, const char *sql, cubby_value *more, cubby_value **rows,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *address = address_of(&call->message->chat, NULL);
    cubby_object_set_take(more, "sender", cubby_string(host_message_sender(call->message)));
    cubby_object_set_take(more, "now", cubby_int(cubby_epoch_ms()));
    cubby_object_set_take(more, "life", cubby_int((int64_t)CONFIRM_MINUTES * 60000));
    return database_run_take(call->host->database, sql, address_with_take(address, more), rows,
                             error);
}

/* `open` gets the sender's question in this chat, if it has not expired. It may be NULL. */
static int close_question(const slash_call *call, cubby_value **open, cubby_error *error) {
    CUBBY_TRY(run_take(call, "DELETE FROM forgettings WHERE state = 'asked' AND " EXPIRED,
                       cubby_object(), NULL, error));
    return run_take(call,
                    "DELETE FROM forgettings WHERE state = 'asked' AND " OWN_QUESTION
                    " RETURNING of_chat, of_sender",
                    cubby_object(), open, error);
}

static int store_take(const slash_call *call, const char *state, cubby_value *row,
                      cubby_error *error) {
    cubby_object_set_take(row, "state", cubby_string(state));
    cubby_object_set_take(row, "id", cubby_string(call->message->id));
    return run_take(call,
                    "INSERT INTO forgettings VALUES (NULL, :state, :now, :account, :of_chat,"
                    " :of_sender, :chat, :thread, :is_group, :sender, :id, NULL)",
                    row, NULL, error);
}

/* A local user owns every chat. */
static bool is_admin(const slash_call *call) {
    return !call->message->chat.account || host_is_from_admin(call->host, call->message);
}

static bool may_forget_chat(const slash_call *call) {
    return !call->message->chat.group || is_admin(call);
}

/* Says so, if it is. */
static bool is_too_often(const slash_call *call) {
    bool is = !is_admin(call) && forgotten_count(call->host->database, call->message->chat.account,
                                                 host_message_sender(call->message)) >= MAX_IN_HOUR;
    if (is) {
        cubby_buffer_printf(
            call->out,
            "Nothing was deleted: you have had me forget %d times in the last hour. "
            "Ask again later, or ask the bot's operator.",
            MAX_IN_HOUR);
    }
    return is;
}

/* A room that is private now may hold what other people said while it was not. */
static bool holds_others(const slash_call *call, const forget_plan *plan) {
    const host_message *message = call->message;
    bool has_others = false;
    for (size_t i = 0; i < cubby_count(plan->people); i++) {
        cubby_text person = cubby_key_at(plan->people, i);
        has_others |= !cubby_text_equals(person, host_message_sender(message)) &&
                      !cubby_text_equals(person, message->chat.id);
    }
    return has_others && !is_admin(call);
}

static int refuse(const slash_call *call) {
    cubby_buffer_append_string(call->out, "Only an admin can make me forget a whole group. To "
                                          "delete what I have of you, send /forget me.");
    return 0;
}

/* This reads whole tables. On a connection of its own, it keeps no chat waiting. */
static int describe(const slash_call *call, forget_target target, bool *may, cubby_error *error) {
    cubby_wait wait = {cubby_now_ms() + BOXES_TIMEOUT_MS, call->host->closing};
    client *boxes = NULL;
    AUTO_DATABASE database *tables = NULL;
    AUTO_FORGET_PLAN forget_plan plan = {0};
    CUBBY_TRY(host_boxes(call->host, wait, &boxes, error));
    CUBBY_TRY(host_open_database(call->host->options.state_dir, &tables, error));
    CUBBY_TRY(forget_plan_make(&plan, tables, boxes, target, wait, error));
    *may = !holds_others(call, &plan);
    if (!*may) {
        return 0;
    }
    cubby_buffer_append_string(call->out, !target.chat ? FORGET_YOU
                                          : call->message->chat.group
                                              ? "Shall I forget this group, for all its members?\n"
                                              : "Shall I forget this chat?\n");
    return forget_plan_describe(&plan, true, call->out, error);
}

static int ask(const slash_call *call, bool of_chat, cubby_error *error) {
    const chat_name *chat = &call->message->chat;
    forget_target target = {chat->account, of_chat ? chat->id : NULL,
                            of_chat ? NULL : host_message_sender(call->message)};
    if (is_too_often(call)) {
        return 0;
    }
    bool may = !of_chat || may_forget_chat(call);
    if (chat->group && !of_chat) {
        cubby_buffer_append_string(call->out, IN_PUBLIC);
    } else if (may) {
        CUBBY_TRY(describe(call, target, &may, error));
    }
    if (!may) {
        return refuse(call);
    }
    cubby_buffer_printf(call->out,
                        "To go ahead, send /forget yes within %d minutes. To erase only a note, "
                        "send /forget with its number from /notes.",
                        CONFIRM_MINUTES);
    return store_take(call, "asked",
                      CUBBY_OBJECT_OF({"of_chat", cubby_string(target.chat)},
                                      {"of_sender", cubby_string(target.sender)}),
                      error);
}

static int confirm_local(const slash_call *call, cubby_error *error) {
    eraser work = eraser_of_host(call->host, (cubby_wait){CUBBY_NEVER, call->host->closing});
    CUBBY_TRY(eraser_run_local(&work, call->message->chat.id, error));
    eraser_tell(call->host, &call->message->chat, NULL, NULL, "Done. I have forgotten this chat.");
    return 0;
}

/* The platform may give this message again after a crash. It has then been obeyed. */
static int is_under_way(const slash_call *call, bool *is, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(run_take(call, "SELECT 1 FROM forgettings WHERE state = 'due' AND " OWN_QUESTION,
                       cubby_object(), &rows, error));
    *is = cubby_count(rows) > 0;
    return 0;
}

static int confirm(const slash_call *call, cubby_error *error) {
    const char *account = call->message->chat.account;
    CUBBY_AUTO_VALUE cubby_value *open = NULL;
    bool is_due = false;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(call->host->database, DATABASE_SYNCED, &transaction, error));
    CUBBY_TRY(is_under_way(call, &is_due, error));
    CUBBY_TRY(close_question(call, &open, error));
    const cubby_value *question = cubby_at(open, 0);
    bool may = question && (!cubby_get_string(question, "of_chat", NULL) || may_forget_chat(call));
    if (may && is_too_often(call)) {
        return database_commit(&transaction, error);
    }
    if (may && account) {
        CUBBY_TRY(store_take(call, "due", cubby_value_copy(question), error));
        CUBBY_TRY(forgotten_count_add(call->host->database, account,
                                      host_message_sender(call->message), error));
    }
    CUBBY_TRY(database_commit(&transaction, error));
    if (may && account) {
        forget_watch_wake(call->host->folder_fd, account);
    } else if (question) {
        return may ? confirm_local(call, error) : refuse(call);
    } else if (!is_due) {
        cubby_buffer_printf(
            call->out,
            "Nothing was deleted: I have not asked you to confirm here in the last %d "
            "minutes. Send /forget first.",
            CONFIRM_MINUTES);
    }
    return 0;
}

int slash_forget(const slash_call *call, cubby_error *error) {
    wish wanted = wish_of(cubby_text_of(call->argument));
    const chat_name *chat = &call->message->chat;
    if (wanted == WISH_YES) {
        return confirm(call, error);
    }
    CUBBY_TRY(close_question(call, NULL, error));
    if (wanted == WISH_NO || (wanted == WISH_BARE && chat->group && chat->account)) {
        cubby_buffer_append_string(call->out, wanted == WISH_NO
                                                  ? "I have dropped the question, if there was one."
                                                  : WHICH);
        return 0;
    }
    return ask(call, wanted == WISH_CHAT || !chat->account, error);
}
