/* In a group a command needs no mention, as people expect. But one without a mention may be for
 * another bot, so it is never answered with a refusal. */
#include "tools/bot/access/member_commands.h"

#include "tools/bot/commands.h"
#include "tools/host/turn/log.h"

#define MAX_LISTED 25

typedef struct member_call {
    const roster *people;
    host *host;
    const host_message *message;
    bool is_admin;
    const char *argument;
    cubby_buffer *out;
    cubby_value **about; /* Gets the id that was let in or shut out. */
} member_call;

typedef struct member_command {
    const char *name;
    int (*run)(const member_call *call, cubby_error *error);
    host_route route;
    bool takes_argument, for_admins;
    const char *help; /* For admins, since commands.c has the rest. */
} member_command;

static int run_stop(const member_call *call, cubby_error *error) {
    (void)error;
    const host_message *message = call->message;
    stop_report report = host_chat_stop_for(call->host, &message->chat,
                                            host_message_sender(message), call->is_admin);
    if (report.dropped > 0) {
        cubby_buffer_printf(call->out, "Stopped. %zu waiting message%s will get no answer.",
                            report.dropped, report.dropped == 1 ? "" : "s");
    } else if (report.stopped) {
        cubby_buffer_append_string(call->out, "Stopped.");
    } else if (!message->overheard && !report.jobs_go_on) {
        cubby_buffer_append_string(
            call->out, report.others_busy
                           ? "I am working for somebody else. Only they or an admin can stop that."
                           : "There is nothing to stop.");
    }
    if (report.jobs_go_on) {
        cubby_buffer_printf(call->out,
                            "%sA job that I started for you earlier is still running. /jobs lists "
                            "it, and /jobs stop NUMBER ends it.",
                            call->out->size > 0 ? " " : "");
    }
    return 0;
}

/* An app may turn a typed id into a mention, whose text is only the person's name. Where a platform
 * does not say whom a name means, that name stands as the mention, and is no id. */
static const char *whom_of(const member_call *call) {
    const cubby_value *pieces = call->message->pieces;
    const char *id = NULL;
    size_t count = 0;
    for (size_t i = 0; i < cubby_count(pieces); i++) {
        const cubby_value *piece = cubby_at(pieces, i), *mention = cubby_get(piece, "mention");
        if (mention && !cubby_value_equals(mention, cubby_get(piece, "name"))) {
            id = cubby_as_string(mention, "");
            count++;
        }
    }
    return count == 1 ? id : count > 1 ? "" : call->argument[0] ? call->argument : NULL;
}

static int change(const member_call *call, standing wanted, cubby_error *error) {
    const char *whom = whom_of(call);
    if (whom) {
        return roster_change(call->people, (roster_order){whom, wanted, .id = call->about},
                             call->out, error);
    }
    if (!call->message->chat.group) {
        return cubby_fail(error, CUBBY_INVALID,
                          "write a code or an id after it. /people shows who waits");
    }
    if (call->message->reply_to) {
        return cubby_fail(error, CUBBY_INVALID,
                          "for one person, write their code or id after it. For the whole group, "
                          "send it again, but not as a reply");
    }
    const chat_name *group = &call->message->chat;
    CUBBY_TRY(roster_set(call->people, group->later_id ?: group->id, NULL, wanted, NULL, error));
    *call->about = cubby_string(group->id);
    cubby_buffer_append_string(
        call->out, wanted == STANDING_ALLOWED
                       ? "Everybody in this group may now talk to me here. /deny undoes that."
                       : "Only those who were let in one by one may now talk to me here.");
    return 0;
}

static int run_allow(const member_call *call, cubby_error *error) {
    return change(call, STANDING_ALLOWED, error);
}

static int run_deny(const member_call *call, cubby_error *error) {
    return change(call, STANDING_DENIED, error);
}

static int run_people(const member_call *call, cubby_error *error) {
    return call->message->chat.group
               ? cubby_fail(error, CUBBY_INVALID, "I show that list only in a private chat")
               : roster_append_all(call->people, MAX_LISTED, call->out, error);
}

static int run_help(const member_call *call, cubby_error *error);

/* Telegram's apps send it when a chat is opened, with a word after it if that was by a link. */
static int run_start(const member_call *call, cubby_error *error) {
    cubby_buffer_append_string(call->out, "Hello! ");
    return run_help(call, error);
}

/* /allow and /deny do not wait either, so that they hold for the very next message. */
static const member_command commands[] = {
    {"/stop", run_stop, HOST_COMMAND_AT_ONCE},
    {"/help", run_help, HOST_COMMAND_NOW},
    {"/start", run_start, HOST_COMMAND_NOW, true},
    {"/allow", run_allow, HOST_COMMAND_AT_ONCE, true, true,
     " CODE or ID: Let somebody in. Alone in a group, it lets the group in"},
    {"/deny", run_deny, HOST_COMMAND_AT_ONCE, true, true,
     " CODE or ID: Shut somebody out. Alone in a group, it closes the group"},
    {"/people", run_people, HOST_COMMAND_NOW, false, true, ": List who is in, and who waits"},
};

static int run_help(const member_call *call, cubby_error *error) {
    (void)error;
    cubby_buffer_printf(call->out,
                        "Ask me something, or send me a file and say what to do with it.%s I also "
                        "know these commands:\n",
                        call->message->chat.group
                            ? " In this group, mention me or reply to one of my messages."
                            : "");
    slash_append_help(call->out, call->host, true);
    for (size_t i = 0; call->is_admin && i < CUBBY_COUNT(commands); i++) {
        if (commands[i].for_admins) {
            cubby_buffer_printf(call->out, "%s%s\n", commands[i].name, commands[i].help);
        }
    }
    return 0;
}

static const member_command *find(cubby_text text, cubby_text *argument) {
    for (size_t i = 0; i < CUBBY_COUNT(commands); i++) {
        if (slash_matches(text, commands[i].name, commands[i].takes_argument, argument)) {
            return &commands[i];
        }
    }
    return NULL;
}

host_route member_route(const host_message *message, bool is_admin) {
    cubby_text argument;
    const member_command *command = find(message->text, &argument);
    if (!command) {
        return slash_route(message);
    }
    bool is_for_another = command->run == run_start || (command->for_admins && !is_admin);
    return message->overheard && is_for_another ? HOST_TO_AGENT : command->route;
}

int member_run(const roster *people, host *host, const host_message *message, bool is_admin,
               cubby_value **reply, cubby_error *error) {
    cubby_text typed;
    const member_command *command = find(message->text, &typed);
    if (!command) {
        return slash_find(message->text) ? slash_run(host, message, reply, error) : 0;
    }
    CUBBY_AUTO_VALUE cubby_value *argument = cubby_string_text(typed);
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *about = NULL;
    member_call call = {people, host,  message, is_admin, cubby_as_text(argument).data,
                        &out,   &about};
    cubby_error failure;
    if (command->for_admins && !is_admin) {
        cubby_buffer_printf(&out, "Only an admin can use %s.", command->name);
    } else if (command->run(&call, &failure) < 0) {
        cubby_buffer_printf(&out, "%s: %s.", command->name, failure.message);
    }
    /* The others only show something, or were refused. */
    if (about || (command->run == run_stop && out.size > 0)) {
        log_chat_command(host, message, cubby_text_of(command->name), cubby_as_string(about, NULL));
    }
    *reply = out.size > 0 ? cubby_string_text(cubby_text_trim(cubby_buffer_text(&out))) : NULL;
    return 0;
}
