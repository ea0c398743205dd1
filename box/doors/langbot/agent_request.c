/* Checks and serves the agent's requests. */
#include "box/doors/langbot/agent_request.h"

#include "box/doors/langbot/chats.h"

#include <string.h>

#define VARIABLE "CUBBY_AGENT_REQUEST"

enum {
    MAX_KEY_BYTES = 4096,
};

/* Another agent's keys begin with "person_" or "group_", whatever id a user may choose. */
static bool is_of_bot(const char *key) {
    size_t size = strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return size > 0 && key[size] == ':';
}

static bool names_own_chat(const cubby_value *spec, const cubby_value *asked) {
    const char *name = cubby_get_string(asked, "chat", "");
    const char *plain = cubby_get_string(asked, "plain_key", "");
    return is_of_bot(name) && *plain && strlen(name) <= MAX_KEY_BYTES &&
           strlen(plain) <= MAX_KEY_BYTES &&
           cubby_text_equals(cubby_get_text(spec, "session_id"),
                             chat_session_of(cubby_text_of(name)).id);
}

int agent_request_read(const cubby_value *spec, cubby_value **asked, cubby_error *error) {
    const cubby_value *text = cubby_get_path(spec, "env." VARIABLE);
    CUBBY_AUTO_VALUE cubby_value *read = NULL;
    if (text && cubby_json_parse(cubby_as_text(text), &read, error) < 0) {
        return cubby_error_prefix(error, VARIABLE);
    }
    if (cubby_get(read, "chat") && !names_own_chat(spec, read)) {
        return cubby_fail(error, CUBBY_DENIED, VARIABLE " names a chat that is not this session's");
    }
    *asked = CUBBY_MOVE(read);
    return 0;
}

cubby_value *agent_request_result(const char *session_id, const cubby_value *answer) {
    return CUBBY_OBJECT_OF({"session_id", cubby_string(session_id)},
                           {"backend_name", cubby_string(WIRE_BACKEND)},
                           {"status", cubby_string("completed")}, {"exit_code", cubby_int(0)},
                           {"stdout", cubby_json_string(answer)}, {"stderr", cubby_string("")},
                           {"duration_ms", cubby_int(0)});
}

int agent_request_serve(const engine_settings *settings, lease *one, const cubby_value *spec,
                        const cubby_value *asked, cubby_wait wait, cubby_value **result,
                        cubby_error *error) {
    if (cubby_get(asked, "chat")) {
        CUBBY_TRY(chat_note_names(one->box, asked, error));
        CUBBY_AUTO_VALUE cubby_value *record = chat_turn_record(one->box, asked);
        if (record && settings->audit) {
            settings->audit(settings->audit_user, record);
        }
    }
    /* The next command tries again, and tells the model if it fails too. */
    cubby_error ignored;
    workspace_claim(one->workspace, one->box, cubby_get_text(spec, "cmd"), wait, &ignored);
    cubby_value *shown = NULL;
    if (cubby_get(asked, "draft")) {
        bool is_global = strcmp(one->id, chat_session_of(cubby_text_of("global")).id) == 0;
        if (!is_global && !chat_is_named(one->box)) {
            return cubby_fail(error, CUBBY_DENIED, "a draft is copied only for Cubby's agent");
        }
        CUBBY_TRY(workspace_show_draft(one->workspace, one->box,
                                       cubby_get_string(asked, "draft", ""), wait, &shown, error));
    }
    CUBBY_AUTO_VALUE cubby_value *answer = CUBBY_OBJECT_OF(
        {"draft", shown}, {"own_workspace", cubby_bool(workspace_is_private(one->workspace))});
    *result = agent_request_result(one->id, answer);
    return 0;
}
