/* One table of commands, and the words of their replies. */
#include "tools/bot/commands.h"

#include "tools/host/calls/box_listing.h"
#include "tools/host/internal.h"
#include "tools/host/store/box_owners.h"
#include "tools/host/store/box_users.h"
#include "tools/host/store/conversation.h"
#include "tools/host/turn/log.h"

#include <string.h>

#define BOX_TIMEOUT_MS 30000
#define WORKSPACE "/workspace"

struct slash_command {
    const char *name, *argument, *help;
    int (*run)(const slash_call *call, cubby_error *error);
    bool waits;
    bool (*works)(const host *host); /* Where /help lists it. NULL is everywhere. */

    /* In place of `waits`. With HOST_TO_AGENT, these words are not this command. */
    host_route (*route)(bool is_local, cubby_text argument);
};

static int run_new(const slash_call *call, cubby_error *error) {
    CUBBY_TRY(conversation_start_new(call->host->database, call->launcher, error));
    cubby_buffer_append_string(call->out, "This is a new conversation. Files and notes are kept.");
    return 0;
}

/* Our agent's setting, whose entries are ACCOUNT:ID or a bare id. A local user owns every box. */
static bool may_use_box(const slash_call *call) {
    const host_options *options = &call->host->options;
    const host_message *message = call->message;
    turn_settings settings = {0};
    if (message->chat.account && options->policy.prepare) {
        options->policy.prepare(options->user, message, &settings);
    }
    const cubby_value *list = cubby_get(settings.config, "box-allowed-senders");
    CUBBY_AUTO_VALUE cubby_value *whole =
        cubby_string_printf("%s:%s", message->chat.account ?: "", message->sender);
    bool may = cubby_count(list) == 0;
    for (size_t i = 0; i < cubby_count(list); i++) {
        cubby_text entry = cubby_text_trim(cubby_as_text(cubby_at(list, i)));
        may |= cubby_text_equals(entry, message->sender) ||
               cubby_text_equals(entry, cubby_as_text(whole).data);
    }
    return may;
}

/* Settings choose the box, and may give each member one. So it is the one that the sender's last
 * turn here used, or else the one that the whole chat has by default. There may be none. */
static int find_box(const slash_call *call, client *boxes, cubby_wait wait, cubby_value **box,
                    cubby_error *error) {
    chat_name whole = call->message->chat;
    whole.thread = NULL;
    CUBBY_AUTO_VALUE cubby_value *last = NULL, *shared = launcher_of(&whole);
    CUBBY_TRY(box_users_last_key(call->host->database, call->launcher, call->message->sender, &last,
                                 error));
    const char *key = cubby_as_string(last ?: shared, "");
    CUBBY_AUTO_VALUE cubby_value *listed = NULL,
                                 *request =
                                     CUBBY_OBJECT_OF({"door", cubby_string(BOX_DOOR)},
                                                     {"tenant", cubby_string(whole.account ?: "")},
                                                     {"key", cubby_string(key)});
    int is_others =
        box_owners_is_others(call->host->database, &whole, call->message->sender, key, error);
    CUBBY_TRY(is_others);
    CUBBY_TRY(is_others ? 0 : client_call(boxes, "list", request, wait, &listed, error));
    const cubby_value *found = cubby_at(cubby_get(listed, "boxes"), 0);
    *box = found ? cubby_value_ref(found) : NULL;
    return 0;
}

static int run_files(const slash_call *call, cubby_error *error) {
    cubby_wait wait = cubby_wait_for(BOX_TIMEOUT_MS);
    client *boxes = NULL;
    CUBBY_AUTO_VALUE cubby_value *box = NULL;
    if (!may_use_box(call)) {
        return cubby_fail(error, CUBBY_DENIED, "you may not use the box");
    }
    CUBBY_TRY(host_boxes(call->host, wait, &boxes, error));
    CUBBY_TRY(find_box(call, boxes, wait, &box, error));
    if (!box) {
        cubby_buffer_append_string(call->out, "There are no files.");
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *folder =
        cubby_string_printf("%s%s", call->argument[0] == '/' ? "" : WORKSPACE "/", call->argument);
    return box_listing_append(call->out, boxes, cubby_get_string(box, "id", ""),
                              cubby_as_string(folder, WORKSPACE), wait, error);
}

static int run_help(const slash_call *call, cubby_error *error);

static const slash_command commands[] = {
    {"/new", "", "Start a new conversation. Files and notes are kept", run_new, true},
    {"/files", " [FOLDER]", "List the newest files in the box", run_files},
    {"/usage", "", "Show the tokens that this chat has used", slash_usage},
    {"/jobs", " [stop NUMBER]", "List or stop the commands that are still running", slash_jobs,
     .works = slash_jobs_work},
    {"/schedules", " [cancel NUMBER]", "List or cancel what is scheduled here", slash_schedules,
     .works = slash_schedules_work},
    {"/forget", " [me|chat]",
     "Delete everything about you, or about this chat. It first shows what would go, and asks",
     slash_forget, .route = slash_forget_route},
    {"/help", "", "Show this list", run_help},
};

void slash_append_help(cubby_buffer *out, const host *host, bool host_stops) {
    bool is_our_agent = !host->options.plugin && !host->options.listen;
    if (is_our_agent || host_stops) {
        cubby_buffer_append_string(out, "/stop: Stop the running turn and its command\n");
    }
    if (is_our_agent) {
        cubby_buffer_append_string(out,
                                   "/remember TEXT, /notes: Keep and list notes\n"
                                   "/forget NUMBER, /forget all: Erase one note, or all notes. "
                                   "Nothing else is deleted\n");
    }
    for (size_t i = 0; i < CUBBY_COUNT(commands); i++) {
        if (!commands[i].works || commands[i].works(host)) {
            cubby_buffer_printf(out, "%s%s: %s\n", commands[i].name, commands[i].argument,
                                commands[i].help);
        }
    }
}

static int run_help(const slash_call *call, cubby_error *error) {
    (void)error;
    slash_append_help(call->out, call->host, false);
    return 0;
}

/* Chinese and Japanese keyboards type a wide space, and editors on the web one that does not break.
 */
static cubby_text after_spaces(cubby_text text) {
    for (cubby_text rest = text; rest.size > 0; text = rest) {
        uint32_t point = cubby_text_next(&rest);
        if (point != ' ' && point != '\t' && point != 0xA0 && point != 0x3000) {
            break;
        }
    }
    return text;
}

bool slash_matches(cubby_text text, const char *name, bool takes_argument, cubby_text *argument) {
    size_t size = strlen(name);
    text = after_spaces(cubby_text_trim(text));
    /* Element keeps a single slash for itself, and some of its apps then send both. */
    if (cubby_text_starts_with(text, "//")) {
        text = (cubby_text){text.data + 1, text.size - 1};
    }
    if (text.size < size || strncasecmp(text.data, name, size) != 0) {
        return false;
    }
    *argument = after_spaces((cubby_text){text.data + size, text.size - size});
    return argument->size == 0 || (takes_argument && argument->data > text.data + size);
}

static const slash_command *find(cubby_text text, cubby_text *argument) {
    for (size_t i = 0; i < CUBBY_COUNT(commands); i++) {
        if (slash_matches(text, commands[i].name, commands[i].argument[0], argument) &&
            (!commands[i].route || commands[i].route(false, *argument) != HOST_TO_AGENT)) {
            return &commands[i];
        }
    }
    return NULL;
}

const slash_command *slash_find(cubby_text text) {
    return find(text, &(cubby_text){0});
}

host_route slash_route(const host_message *message) {
    cubby_text argument = {0};
    const slash_command *command = find(message->text, &argument);
    if (command && command->route) {
        return command->route(!message->chat.account, argument);
    }
    return !command ? HOST_TO_AGENT : command->waits ? HOST_COMMAND_QUEUED : HOST_COMMAND_NOW;
}

int slash_run(host *host, const host_message *message, cubby_value **reply, cubby_error *error) {
    cubby_text typed = {0};
    const slash_command *command = find(message->text, &typed);
    CUBBY_AUTO_VALUE cubby_value *argument = cubby_string_text(typed);
    CUBBY_AUTO_VALUE cubby_value *launcher = launcher_of(&message->chat);
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    slash_call call = {host, message, cubby_as_string(launcher, ""), cubby_as_string(argument, ""),
                       &out};
    if (command->run != run_help) {
        log_chat_command(host, message, message->text, NULL);
    }
    if (command->run(&call, error) < 0) {
        return cubby_error_prefix(error, "%s", command->name);
    }
    *reply = out.size > 0 ? cubby_string_text(cubby_text_trim(cubby_buffer_text(&out))) : NULL;
    return 0;
}
