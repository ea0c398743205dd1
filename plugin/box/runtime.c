/* Each request rides in the environment of an `exec` that does nothing, and its answer comes as the
 * output. box/doors/langbot/agent_request.h has the other side. */
#include "plugin/box/runtime.h"

#include "plugin/box/reuse_key.h"
#include "plugin/box/senders.h"
#include "plugin/tools/catalog.h"
#include "plugin/tools/sandbox.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_NAME_CHARS 100

/* Leaves `answer` NULL if the runtime is not Cubby's. */
static int ask(struct box *box, const cubby_value *asked, cubby_value **answer,
               cubby_error *error) {
    if (!box_is_in_langbot(box) || !catalog_grants(box->link->context, "exec")) {
        return 0;
    }
    /* The box that first names a run gets its attachments. */
    CUBBY_AUTO_BUFFER cubby_buffer command = cubby_buffer_init(4096);
    cubby_buffer_append_string(&command, ": ");
    cubby_buffer_append_quoted(&command, cubby_text_of(cubby_run_id(box->link->run)));
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    CUBBY_AUTO_VALUE cubby_value *parameters = CUBBY_OBJECT_OF(
        {"command", cubby_string_take(&command)},
        {"env", CUBBY_OBJECT_OF({RUNTIME_REQUEST_VARIABLE, cubby_json_string(asked)})});
    CUBBY_TRY(sandbox_call(&(struct sandbox){box}, "exec", parameters, &result, error));
    if (cubby_text_equals(cubby_get_text(result, "backend"), "cubby") &&
        cubby_json_parse(cubby_get_text(result, "stdout"), answer, NULL) < 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "`cubby serve` is older than this plugin; the operator must upgrade it");
    }
    box->asked_runtime = true;
    box->own_workspace = cubby_get_bool(*answer, "own_workspace", false);
    return 0;
}

/* When the chat's history with this bot begins, in seconds; null if it has none. */
static int read_first_message(struct box *box, cubby_value **time, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *page = NULL;
    if (cubby_host_offers(box->link->run, "history_page")) {
        CUBBY_AUTO_REQUEST cubby_request request = cubby_request_history(NULL, "0", 1);
        CUBBY_TRY(link_call(box->link, &request, &page, error));
    }
    *time = cubby_value_ref(cubby_get(cubby_at(cubby_get(page, "items"), 0), "created_at"));
    return 0;
}

static int gather_evidence(struct box *box, cubby_value **evidence, cubby_error *error) {
    const cubby_value *bots = box_bots(box);
    if (!bots) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "LangBot did not list its bots");
    }
    bool only_bot =
        cubby_count(bots) == 1 &&
        cubby_value_equals(cubby_get(cubby_at(bots, 0), "uuid"), cubby_get(box->names, "bot_id"));
    cubby_value *time = NULL;
    CUBBY_TRY(read_first_message(box, &time, error));
    *evidence = CUBBY_OBJECT_OF(
        {"only_bot", cubby_bool(only_bot || reuse_key_names_bot(box->settings->key_template))},
        {"first_message_s", time});
    return 0;
}

static cubby_value *name_cut(cubby_text name) {
    return name.size > 0 ? cubby_string_text(cubby_text_head_chars(name, MAX_NAME_CHARS)) : NULL;
}

/* A private chat goes by its person's name. A box that several chats share has no title. */
static cubby_value *readable_names(const struct box *box) {
    const cubby_value *template = box->settings->key_template;
    cubby_text person = cubby_as_text(cubby_get_path(box->link->context, "actor.actor_name"));
    person = person.size > 0 ? person : cubby_get_text(box->names, "sender_name");
    bool is_group = cubby_text_equals(cubby_get_text(box->names, "launcher_type"), "group");
    const char *fills = cubby_as_string(template, "");
    bool is_chats = strstr(fills, "{launcher_id}") || strstr(fills, "{session_id}");
    bool is_members = strstr(fills, "{sender_id}");
    cubby_text title = is_chats     ? (is_group ? cubby_get_text(box->names, "group_name") : person)
                       : is_members ? person
                                    : cubby_text_of("");
    return CUBBY_OBJECT_OF({"title", name_cut(title)},
                           {"member", is_chats && is_group && is_members ? name_cut(person) : NULL},
                           {"run_id", cubby_string(cubby_run_id(box->link->run))},
                           {"sender", sender_name(cubby_get(box->names, "sender_id"))},
                           {"sender_name", name_cut(person)});
}

int runtime_name_chat(struct box *box, const cubby_value *key, const cubby_value *plain,
                      cubby_error *error) {
    bool inherits = !reuse_key_is_for_one_message(box->settings->key_template) &&
                    !cubby_text_equals(cubby_as_text(plain), "global");
    CUBBY_AUTO_VALUE cubby_value *answer = NULL, *last = NULL, *evidence = NULL;
    CUBBY_AUTO_VALUE cubby_value *asked =
        CUBBY_OBJECT_OF({"chat", cubby_value_ref(key)}, {"plain_key", cubby_value_ref(plain)},
                        {"inherits", cubby_bool(inherits)});
    CUBBY_AUTO_VALUE cubby_value *names = readable_names(box);
    cubby_object_merge(asked, names);
    CUBBY_TRY(ask(box, asked, &answer, error));
    if (!cubby_get_bool(answer, "wants_evidence", false)) {
        return 0;
    }
    CUBBY_TRY(gather_evidence(box, &evidence, error));
    cubby_object_set_take(asked, "evidence", CUBBY_MOVE(evidence));
    return ask(box, asked, &last, error);
}

cubby_value *runtime_inbox(struct box *box) {
    CUBBY_AUTO_VALUE cubby_value *asked = cubby_object(), *answer = NULL;
    cubby_error error = {0};
    if (!box->asked_runtime && ask(box, asked, &answer, &error) < 0) {
        box_log(box, "could not ask its runtime:", error.message);
    }
    if (box->own_workspace || !box_is_in_langbot(box)) {
        return cubby_string(BOX_INBOX);
    }
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_as_text(box->id));
    return cubby_string_printf(BOX_INBOX "-%.8s", digest);
}

int runtime_show_draft(struct box *box, const cubby_value *path, cubby_value **shown,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_AUTO_VALUE cubby_value *asked =
        CUBBY_OBJECT_OF({"draft", cubby_string_text(cubby_text_trim(cubby_as_text(path)))});
    CUBBY_TRY(ask(box, asked, &answer, error));
    *shown = cubby_value_ref(cubby_get(answer, "draft") ? cubby_get(answer, "draft") : path);
    return 0;
}
