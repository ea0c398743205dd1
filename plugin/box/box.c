/* Box policy: who gets one, which one, and what the model is told about it. */
#include "plugin/box/box.h"

#include "plugin/box/reuse_key.h"
#include "plugin/box/runtime.h"
#include "plugin/box/senders.h"
#include "plugin/box/spelling.h"
#include "plugin/tools/catalog.h"
#include "plugin/tools/sandbox.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <string.h>

#define BOTS_TIMEOUT_MS 15000
#define PUBLISH_TOOL "register_skill"

/* LangBot dials again 3, 9 and 21 s after it lost the service. */
#define SERVICE_WAIT_MS 25000
#define SERVICE_POLL_MS 500

/* LangBot's own six, and those that other hosts may build in. */
static const char *const CORE_TOOLS[] = {"exec", "read", "write", "edit", "glob", "grep", NULL};
static const char *const EXTRA_TOOLS[] = {"shell",     "python",           "browser", "list_files",
                                          "undo_edit", BOX_CHAT_FILE_TOOL, NULL};

/* How a host's message begins when it refuses the run itself. */
static const char *const AUTHORITY_REFUSALS[] = {
    "Run session ",
    "Plugin identity mismatch",
    "caller_plugin_identity is required",
    "run_id is required",
    "Box API access not authorized",
    "The current execution context has expired",
};

static bool is_among(cubby_text name, const char *const *names) {
    while (*names && !cubby_text_equals(name, *names)) {
        names++;
    }
    return *names != NULL;
}

static bool is_publish_tool(const cubby_value *tool) {
    return cubby_text_equals(cubby_get_text(tool, "tool_name"), PUBLISH_TOOL) &&
           cubby_text_equals(cubby_get_text(tool, "tool_type"), "skill");
}

bool box_owns_tool(const cubby_value *tool) {
    cubby_text name = cubby_get_text(tool, "tool_name");
    cubby_text type = cubby_get_text(tool, "tool_type");
    return is_among(name, CORE_TOOLS) ||
           (is_among(name, EXTRA_TOOLS) && cubby_text_equals(type, "builtin")) ||
           is_publish_tool(tool);
}

bool box_tool_is_outside(const cubby_value *tool) {
    return cubby_text_equals(cubby_get_text(tool, "tool_type"), "host") &&
           cubby_text_equals(cubby_get_text(tool, "source"), "mcp");
}

bool box_withholds_tool(const struct box *box, const cubby_value *tool) {
    return (box_owns_tool(tool) && !box->needed) || (box_tool_is_outside(tool) && box->unlisted) ||
           (is_publish_tool(tool) && !box->publishes);
}

bool box_is_in_langbot(const struct box *box) {
    return cubby_as_text(cubby_get_path(box->link->context, "runtime.langbot_version")).size > 0;
}

const cubby_value *box_bots(struct box *box) {
    cubby_error error = {0};
    if (!box->bots && cubby_run_call(box->link->run, "get_bots", NULL,
                                     cubby_wait_within(box->link->wait, BOTS_TIMEOUT_MS),
                                     &box->bots, &error) < 0) {
        box_log(box, "could not list the bots:", error.message);
    }
    return cubby_get(box->bots, "bots");
}

static void log_as(const struct box *box, const cubby_value *sender, const char *action,
                   const char *subject) {
    CUBBY_AUTO_VALUE cubby_value *quoted = cubby_json_string(sender);
    cubby_log(CUBBY_LOG_INFO, "sender %s run %s box %s: %s %s", cubby_as_string(quoted, "null"),
              cubby_run_id(box->link->run), cubby_as_string(box->id, "none"), action, subject);
}

void box_log(const struct box *box, const char *action, const char *subject) {
    log_as(box, cubby_get(box->names, "sender_id"), action, subject);
}

static bool is_listed(struct box *box, const char *setting, const cubby_value *list,
                      const cubby_value *sender) {
    const char *bot = cubby_get_string(box->names, "bot_id", "");
    enum sender_match match = senders_match(list, bot, sender);
    if (match == SENDER_BY_BARE_ID && box_is_in_langbot(box) &&
        !senders_have_one_bot(box_bots(box), bot)) {
        CUBBY_AUTO_VALUE cubby_value *id = sender_name(sender);
        cubby_log(CUBBY_LOG_WARNING,
                  "%s has the id %s, which may be another bot's user, so it does not count. If "
                  "you mean this bot's, write %s:%s",
                  setting, cubby_as_text(id).data, bot, cubby_as_text(id).data);
        return false;
    }
    return match != SENDER_UNLISTED;
}

bool box_allows(struct box *box, const cubby_value *sender) {
    const cubby_value *list = box->settings->allowed_senders;
    return senders_are_none(list) || is_listed(box, "box-allowed-senders", list, sender);
}

static bool may_publish(struct box *box, const cubby_value *sender) {
    return is_listed(box, "skill-publishers", box->settings->skill_publishers, sender);
}

void box_init(struct box *box, struct link *link, const struct settings *settings) {
    *box = (struct box){link, settings, reuse_key_names(link->context)};
    const cubby_value *tools = cubby_get_path(link->context, "resources.tools");
    bool has_outside = false;
    for (size_t i = 0; i < cubby_count(tools); i++) {
        const cubby_value *tool = cubby_at(tools, i);
        box->needed |= box_owns_tool(tool) && resource_allows(tool, "call");
        has_outside |= box_tool_is_outside(tool);
    }
    box->needed &= settings->box_enabled && cubby_host_offers(link->run, "box");
    const cubby_value *sender = cubby_get(box->names, "sender_id");
    box->unlisted = (box->needed || has_outside) && !box_allows(box, sender);
    if (box->unlisted) {
        box->needed = false;
        box_log(box, "withheld by", "box-allowed-senders");
    }
    box->publishes = box->needed && may_publish(box, sender);
}

void box_clear(struct box *box) {
    cubby_value_clear(&box->names);
    cubby_value_clear(&box->bots);
    cubby_request_clear(&box->surveying);
    cubby_value_clear(&box->survey);
    cubby_value_clear(&box->id);
    cubby_value_clear(&box->outbox);
}

void box_admit(struct box *box, const cubby_value *sender) {
    if (box->needed) {
        bool allowed = box_allows(box, sender);
        box->publishes = box->publishes && may_publish(box, sender);
        box->barred |= !allowed;
        log_as(box, sender, "joined the run",
               allowed ? "with a message" : "and closed the box by box-allowed-senders");
    }
}

void box_note_refusal(struct box *box, const cubby_error *error) {
    static const char relay[] = "ActionCallError: ";
    const char *message = error->message;
    while (cubby_text_starts_with(cubby_text_of(message), relay)) {
        message += strlen(relay);
    }
    for (size_t i = 0; i < CUBBY_COUNT(AUTHORITY_REFUSALS); i++) {
        box->disowned |= cubby_text_starts_with(cubby_text_of(message), AUTHORITY_REFUSALS[i]);
    }
}

/* Earlier versions export a whole folder, whatever paths they are given. */
static int check_version(const cubby_value *context, cubby_error *error) {
    static const unsigned long oldest[] = {4, 11, 2};
    const char *version = cubby_as_string(cubby_get_path(context, "runtime.langbot_version"), "");
    const char *cursor = version + (*version == 'v');
    for (size_t i = 0; i < CUBBY_COUNT(oldest); i++) {
        char *end = NULL;
        unsigned long number = strtoul(cursor, &end, 10);
        if (number > oldest[i] || (i == 0 && end == cursor)) {
            return 0;
        }
        if (number < oldest[i]) {
            return cubby_fail(error, CUBBY_UNAVAILABLE,
                              "LangBot %s is too old; upgrade it to 4.11.2 or later", version);
        }
        cursor = end + (*end == '.');
    }
    return 0;
}

static int call(struct box *box, cubby_request request, cubby_value **result, cubby_error *error) {
    int status = link_call(box->link, &request, result, error);
    cubby_request_clear(&request);
    if (status == CUBBY_REMOTE) {
        box_note_refusal(box, error);
    }
    return status;
}

int box_service_is_there(struct box *box, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *status = NULL;
    CUBBY_TRY(call(box, cubby_request_box_status(), &status, error));
    return cubby_get_bool(status, "available", false);
}

int box_await_service(struct box *box, cubby_error *error) {
    int64_t until_ms = box->waited_in_vain ? 0 : cubby_now_ms() + SERVICE_WAIT_MS;
    for (;;) {
        int available = box_service_is_there(box, error);
        if (available != 0 || cubby_now_ms() >= until_ms) {
            box->waited_in_vain = available == 0;
            return available;
        }
        size_t none = 0;
        CUBBY_TRY(link_wait(box->link, NULL, 0, cubby_now_ms() + SERVICE_POLL_MS, &none, error));
    }
}

/* `plain` is the template as it is filled, and stays NULL if the host requires a key. */
static int choose_key(struct box *box, cubby_value **key, cubby_value **plain, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *status = NULL;
    CUBBY_TRY(call(box, cubby_request_box_status(), &status, error));
    if (!cubby_get_bool(status, "available", false) && cubby_get_bool(status, "enabled", true) &&
        box_is_in_langbot(box) && box_await_service(box, NULL) > 0) {
        cubby_value_clear(&status);
        CUBBY_TRY(call(box, cubby_request_box_status(), &status, error));
    }
    if (!cubby_get_bool(status, "available", false) || !cubby_get_bool(status, "enabled", true)) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "%s",
                          cubby_get_string(status, "reason", "the host has no box service"));
    }
    const char *required = cubby_get_string(status, "required_reuse_key", "");
    const cubby_value *template = box->settings->key_template;
    if (*required) {
        *key = cubby_string(required);
    } else if (reuse_key_fill(template, box->names, plain, error) < 0 ||
               reuse_key_of_bot(template, box->names, key, error) < 0) {
        return cubby_error_prefix(error, "the setting box-session-id-template");
    }
    return 0;
}

/* No later message can reach the box, and this file lets Cubby's engine delete it in time. */
static void let_expire(struct box *box) {
    CUBBY_AUTO_VALUE cubby_value *parameters =
        sandbox_script_take(cubby_string(": > \"$HOME/.cubby-expires\""));
    cubby_error error = {0};
    if (catalog_grants(box->link->context, "exec") &&
        call(box, sandbox_own_request("exec", parameters), NULL, &error) < 0) {
        box_log(box, "could not be marked to expire:", error.message);
    }
}

static int acquire_and_bind(struct box *box, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *key = NULL, *plain = NULL, *id = NULL, *outbox = NULL;
    CUBBY_TRY(check_version(box->link->context, error));
    CUBBY_TRY(choose_key(box, &key, &plain, error));
    /* Even when no slot remains: reusing a box takes none. */
    CUBBY_TRY(call(box, cubby_request_box_acquire(cubby_as_string(key, "")), &id, error));
    CUBBY_TRY(call(box, cubby_request_box_bind(cubby_as_string(id, "")), &outbox, error));
    if (plain && !cubby_value_equals(key, plain)) {
        CUBBY_TRY(runtime_name_chat(box, key, plain, error));
    }
    box->id = CUBBY_MOVE(id);
    box->outbox = cubby_value_ref(outbox);
    box_log(box, "bound with the key", cubby_as_string(key, ""));
    if (plain && reuse_key_is_for_one_message(box->settings->key_template)) {
        let_expire(box);
    }
    return 0;
}

int box_prepare(struct box *box, cubby_error *error) {
    if (box->barred) {
        return cubby_fail(error, CUBBY_DENIED,
                          "the box is closed for the rest of this run, because a sender who may "
                          "not use it has joined");
    }
    if (!box->outbox && acquire_and_bind(box, error) < 0) {
        return cubby_error_prefix(error, "cannot prepare the box");
    }
    return 0;
}

int box_prepare_call(struct box *box, const char *tool, const cubby_value *parameters,
                     cubby_value **sent, cubby_error *error) {
    bool publishing = strcmp(tool, PUBLISH_TOOL) == 0;
    if (publishing && !box->publishes) {
        return cubby_fail(error, CUBBY_DENIED,
                          "no skill can be published in the rest of this run, because a sender "
                          "who is not in skill-publishers has joined");
    }
    if (cubby_get_path(parameters, "env." RUNTIME_REQUEST_VARIABLE)) {
        return cubby_fail(error, CUBBY_DENIED, RUNTIME_REQUEST_VARIABLE " cannot be set");
    }
    CUBBY_TRY(box_prepare(box, error));
    CUBBY_AUTO_VALUE cubby_value *changed = cubby_value_copy(parameters), *path = NULL;
    if (publishing) {
        CUBBY_TRY(runtime_show_draft(box, cubby_get(parameters, "path"), &path, error));
        cubby_object_set_take(changed, "path", CUBBY_MOVE(path));
    } else if (cubby_get_string(parameters, "path", NULL)) {
        cubby_object_set_take(changed, "path", spelling_find(box, cubby_get(parameters, "path")));
    }
    box_log(box, "calls", tool);
    *sent = CUBBY_MOVE(changed);
    return 0;
}
