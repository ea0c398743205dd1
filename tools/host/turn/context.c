/* The context of `run_runner`, key for key as LangBot builds it. */
#include "sdk/runner/manifest.h"
#include "tools/host/attachment.h"
#include "tools/host/internal.h"
#include "tools/host/turn/words.h"
#include "tools/host/wake.h"

#include <string.h>

#define WORKSPACE_ID "local"
#define DEFAULT_TIMEOUT_SECONDS 300
#define LATE_MS 120000
#define STEERING_FETCH_MS 10000 /* A plugin waits 15 s for its pull. */

static int64_t now_seconds(void) {
    return cubby_epoch_ms() / 1000;
}

/* To a plugin, each account is a bot. */
static cubby_value *bot_id(const host_turn *turn) {
    return cubby_string(turn->chat->name.account ?: LOCAL_BOT_ID);
}

static cubby_value *launcher_type(const host_turn *turn) {
    return cubby_string(turn->chat->name.group ? "group" : "person");
}

static cubby_value *make_event(const host_turn *turn) {
    const char *type = turn->chat->name.group ? "GroupMessage" : "FriendMessage";
    char id[33];
    cubby_random_hex(id, sizeof id);
    return CUBBY_OBJECT_OF(
        {"event_id", cubby_string_printf("host:%s", id)},
        {"event_type", cubby_string("message.received")}, {"event_time", cubby_int(now_seconds())},
        {"source", cubby_string("host_adapter")}, {"source_event_type", cubby_string(type)},
        {"raw_ref", cubby_null()}, {"data", cubby_object()});
}

/* A message that has waited, as through downtime, says since when. */
static cubby_value *make_metadata(const host_turn *turn, const cubby_value *message) {
    int64_t now = cubby_epoch_ms(), sent = cubby_get_int(message, "sent_at_ms", now);
    bool is_late = !chat_is_local(turn->chat) && now - sent >= LATE_MS;
    bool job_ended = cubby_get_int(message, "wake", WAKE_NONE) == WAKE_JOB;
    return CUBBY_OBJECT_OF({"written_at", is_late ? cubby_int(sent / 1000) : NULL},
                           {"job_ended", job_ended ? cubby_bool(true) : NULL});
}

static cubby_value *make_conversation(const host_turn *turn, const cubby_value *words) {
    return CUBBY_OBJECT_OF({"conversation_id", cubby_string(turn->conversation)},
                           {"thread_id", cubby_string(turn->chat->name.thread)},
                           {"launcher_type", cubby_null()}, {"launcher_id", cubby_null()},
                           {"sender_id", cubby_value_ref(cubby_get(words, "sender"))},
                           {"bot_id", bot_id(turn)}, {"workspace_id", cubby_string(WORKSPACE_ID)},
                           {"session_id", cubby_null()});
}

/* Only where somebody can be an admin, and there are others. */
static cubby_value *make_rights(const host_turn *turn, const cubby_value *words) {
    const host_options *options = &turn->host->options;
    if (!options->policy.may_confirm || !turn->chat->name.group) {
        return cubby_object();
    }
    host_message from = {turn->chat->name, .sender = cubby_get_string(words, "sender", NULL)};
    return CUBBY_OBJECT_OF(
        {"is_admin", cubby_bool(options->policy.may_confirm(options->user, &from))});
}

static cubby_value *make_actor(const host_turn *turn, const cubby_value *words) {
    return CUBBY_OBJECT_OF({"actor_type", cubby_string("user")},
                           {"actor_id", cubby_value_ref(cubby_get(words, "sender"))},
                           {"actor_name", cubby_value_ref(cubby_get(words, "sender_name"))},
                           {"metadata", make_rights(turn, words)});
}

static cubby_value *make_launcher(const host_turn *turn) {
    return CUBBY_OBJECT_OF({"launcher_type", launcher_type(turn)},
                           {"launcher_id", cubby_string(turn->chat->name.id)},
                           {"sender_id", cubby_string(turn->sender)});
}

/* The message's id is its run's. */
static cubby_value *make_subject(const host_turn *turn) {
    cubby_value *data = make_launcher(turn);
    cubby_object_set_take(data, "bot_uuid", bot_id(turn));
    return CUBBY_OBJECT_OF({"subject_type", cubby_string("message")},
                           {"subject_id", cubby_string(turn->id)}, {"data", data});
}

static cubby_value *make_delivery(const host_turn *turn) {
    cubby_value *target = CUBBY_OBJECT_OF({"target_type", launcher_type(turn)},
                                          {"target_id", cubby_string(turn->chat->name.id)},
                                          {"message_id", cubby_string(turn->id)});
    return CUBBY_OBJECT_OF(
        {"automatic_reply", cubby_bool(turn->kind == HOST_PIPELINE_RUN)},
        {"surface", cubby_string("platform")}, {"reply_target", target},
        {"supports_streaming", cubby_bool(true)}, {"supports_edit", cubby_bool(false)},
        {"supports_reaction", cubby_bool(false)}, {"max_message_size", cubby_null()},
        {"interactions", cubby_null()}, {"platform_capabilities", grants_platform()});
}

static cubby_value *make_access(const host_turn *turn, int64_t latest) {
    cubby_value *policy = CUBBY_OBJECT_OF(
        {"mode", cubby_string("current_event")}, {"delivered_count", cubby_int(0)},
        {"source_total_count", cubby_null()}, {"messages_complete", cubby_bool(false)},
        {"reason", cubby_string("current_event_only")});
    return CUBBY_OBJECT_OF(
        {"conversation_id", cubby_string(turn->conversation)},
        {"thread_id", cubby_string(turn->chat->name.thread)},
        {"latest_cursor", latest ? cubby_string_printf("%lld", (long long)latest) : cubby_null()},
        {"event_seq", cubby_null()}, {"transcript_seq", latest ? cubby_int(latest) : cubby_null()},
        {"has_history_before", cubby_bool(latest > 0)}, {"inline_policy", policy},
        {"available_apis", grants_apis(turn)});
}

static void describe_platform(const host_turn *turn, cubby_value *metadata) {
    markup_style style = chat_platform(turn->chat)->limits.markup;
    int64_t own = turn->host->engine.max_file_bytes, given = chat_max_file_bytes(turn->chat);
    CUBBY_AUTO_VALUE cubby_value *more =
        CUBBY_OBJECT_OF({"interim_answers", cubby_bool(true)},
                        {"markdown", cubby_string(style == MARKUP_HTML    ? "full"
                                                  : style == MARKUP_PLAIN ? "plain"
                                                                          : "inline")},
                        {"max_export_bytes", cubby_int(given > 0 && given < own ? given : own)});
    cubby_object_merge(metadata, more);
}

/* This is not LangBot, so it gives no version, and a plugin leaves out its workarounds. */
static cubby_value *make_runtime(const host_turn *turn, const cubby_value *config) {
    const cubby_value *timeout = cubby_get(config, "timeout");
    double seconds = timeout ? cubby_as_float(timeout, 0) : DEFAULT_TIMEOUT_SECONDS;
    cubby_value *deadline =
        seconds > 0 ? cubby_float((double)cubby_epoch_ms() / 1000 + seconds) : cubby_null();
    const char *network = cubby_get_string(scope_box_of(turn).network, "mode", "off");
    cubby_value *metadata = CUBBY_OBJECT_OF(
        {"bot_id", bot_id(turn)}, {"workspace_id", cubby_string(WORKSPACE_ID)},
        {"streaming_supported", cubby_bool(true)}, {"model_context_window_tokens", cubby_null()},
        {"box_network", turn->box ? NULL : cubby_string(network)},
        {"max_file_bytes", cubby_int(turn->host->engine.max_file_bytes)},
        {"export_can_keep", cubby_bool(true)}, {"jobs", jobs_describe(turn)});
    if (!chat_is_local(turn->chat)) {
        describe_platform(turn, metadata);
    }
    return CUBBY_OBJECT_OF({"langbot_version", cubby_null()}, {"trace_id", cubby_string(turn->id)},
                           {"deadline_at", deadline}, {"metadata", metadata});
}

static cubby_value *make_parameters(const host_turn *turn) {
    cubby_value *parameters = make_launcher(turn);
    CUBBY_AUTO_VALUE cubby_value *more = CUBBY_OBJECT_OF(
        {"session_id", cubby_string(turn->chat->launcher)},
        {"msg_create_time", cubby_int(now_seconds())}, {"group_name", cubby_string("")},
        {"sender_name", cubby_value_ref(cubby_get(turn->words, "sender_name"))},
        {"user_message_text", cubby_value_ref(cubby_get(turn->words, "text"))});
    cubby_object_merge(parameters, more);
    return parameters;
}

static cubby_value *make_variables(const host_turn *turn) {
    cubby_value *variables = make_parameters(turn);
    cubby_object_set_take(variables, "query_id", cubby_int(turn->query_id));
    cubby_object_merge(variables, turn->variables);
    return variables;
}

/* LangBot has no scope "chat". Without it, what outlasts a group's conversation would lie in
 * "runner", and each run would carry that of all chats. */
state_owner context_state_owner(const host_turn *turn, const char *scope) {
    const char *chat_id = chat_is_local(turn->chat) ? NULL : turn->chat->name.id;
    const char *subject = strcmp(scope, "conversation") == 0 ? turn->conversation
                          : strcmp(scope, "actor") == 0      ? turn->sender
                          : strcmp(scope, "subject") == 0    ? turn->id
                          : strcmp(scope, "chat") == 0       ? chat_id
                          : strcmp(scope, "runner") == 0     ? ""
                                                             : NULL;
    return (state_owner){cubby_get_string(turn->link.manifest, "name", ""), scope, subject,
                         turn->chat->name.account};
}

static int read_state(const host_turn *turn, cubby_value *state, cubby_error *error) {
    static const char *const scopes[] = {"conversation", "actor", "subject", "runner", "chat"};
    for (size_t i = 0; i < CUBBY_COUNT(scopes) - chat_is_local(turn->chat); i++) {
        cubby_value *values = NULL;
        CUBBY_TRY(state_read_all(turn->host->database, context_state_owner(turn, scopes[i]),
                                 turn->parsed_state, &values, error));
        if (i == 0 && !cubby_get(values, "external.conversation_id")) {
            cubby_object_set_take(values, "external.conversation_id",
                                  cubby_string(turn->conversation));
        }
        cubby_object_set_take(state, scopes[i], values);
    }
    return 0;
}

cubby_value *host_merge_deeply(const cubby_value *base, const cubby_value *overlay) {
    if (!cubby_value_is(base, CUBBY_OBJECT) || !cubby_value_is(overlay, CUBBY_OBJECT)) {
        return cubby_value_ref(overlay);
    }
    cubby_value *merged = cubby_value_copy(base);
    for (size_t i = 0; i < cubby_count(overlay); i++) {
        cubby_text key = cubby_key_at(overlay, i);
        cubby_object_set_text_take(
            merged, key, host_merge_deeply(cubby_get_text_key(base, key), cubby_at(overlay, i)));
    }
    return merged;
}

/* Gives the index of the first one's ref. */
static size_t give_refs(host_turn *turn, const cubby_value *attachments) {
    CUBBY_LOCK(&turn->host->lock);
    size_t first = cubby_count(turn->attachments);
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        cubby_array_push_take(turn->attachments, cubby_value_ref(cubby_at(attachments, i)));
    }
    return first;
}

static cubby_value *make_input(host_turn *turn, const cubby_value *config, const cubby_value *words,
                               const cubby_value *given, input_options *options) {
    CUBBY_AUTO_VALUE cubby_value *attachments =
        options->vision ? pictures_fetch(turn, config, given, options->wait)
                        : cubby_value_ref(given);
    options->first_ref = options->by_ref ? give_refs(turn, attachments) : 0;
    return input_build(words, attachments, options);
}

int context_build(host_turn *turn, cubby_wait wait, cubby_value **context, cubby_error *error) {
    CUBBY_TRY(scope_settle(turn, error));
    CUBBY_AUTO_VALUE cubby_value *message = background_add(turn, turn->message, wait);
    cubby_value_free(turn->words);
    turn->words = words_of(message);
    CUBBY_AUTO_VALUE cubby_value *config = grants_config(turn);
    CUBBY_AUTO_VALUE cubby_value *resources = NULL;
    CUBBY_AUTO_VALUE cubby_value *state = cubby_object();
    int64_t latest = 0;
    CUBBY_TRY(grants_resources(turn, config, wait, &resources, error));
    bool has_pictures = load_of(cubby_get(message, "attachments")) == LOAD_PICTURES;
    CUBBY_TRY(
        shares_settle_place(turn, has_pictures && grants_vision(turn, resources), wait, error));
    CUBBY_TRY(history_latest(turn->host->database, turn->conversation, &latest, error));
    CUBBY_TRY(read_state(turn, state, error));

    input_options input = {grants_vision(turn, resources), true, ATTACHMENT_INLINE_BYTES, wait};
    cubby_value *trigger = CUBBY_OBJECT_OF({"type", cubby_string("message.received")},
                                           {"source", cubby_string("host_adapter")},
                                           {"timestamp", cubby_int(now_seconds())});
    cubby_value *extra = CUBBY_OBJECT_OF({"params", make_parameters(turn)});
    CUBBY_AUTO_VALUE cubby_value *built = CUBBY_OBJECT_OF(
        {"run_id", cubby_string(turn->id)}, {"trigger", trigger}, {"event", make_event(turn)},
        {"conversation", make_conversation(turn, turn->words)},
        {"actor", make_actor(turn, turn->words)}, {"subject", make_subject(turn)},
        {"input", make_input(turn, config, turn->words, cubby_get(message, "attachments"), &input)},
        {"delivery", make_delivery(turn)}, {"resources", cubby_value_ref(resources)},
        {"context", make_access(turn, latest)}, {"state", cubby_value_ref(state)},
        {"runtime", make_runtime(turn, config)}, {"variables", make_variables(turn)},
        {"config", cubby_value_ref(config)}, {"adapter", CUBBY_OBJECT_OF({"extra", extra})},
        {"metadata", make_metadata(turn, message)});
    *context = cubby_value_is(turn->overlay, CUBBY_OBJECT) ? host_merge_deeply(built, turn->overlay)
                                                           : cubby_value_ref(built);
    return cubby_value_failed(*context) ? cubby_fail_memory(error) : 0;
}

static cubby_value *runner_id(const host_turn *turn) {
    return cubby_string_printf("plugin:%s/%s/" MANIFEST_RUNNER_NAME,
                               cubby_get_string(turn->link.manifest, "author", ""),
                               cubby_get_string(turn->link.manifest, "name", ""));
}

/* A local chat's files come inline, as LangBot's do. */
cubby_value *context_steering_items(host_turn *turn, const cubby_value *queued) {
    input_options input = {grants_vision(turn, cubby_get(turn->context, "resources")),
                           !chat_is_local(turn->chat),
                           ATTACHMENT_INLINE_BYTES,
                           {CUBBY_NEVER, turn->stopping}};
    if (input.by_ref) {
        input.wait = cubby_wait_within(input.wait, STEERING_FETCH_MS);
    }
    cubby_value *items = cubby_array();
    for (size_t i = 0; i < cubby_count(queued); i++) {
        CUBBY_AUTO_VALUE cubby_value *message =
            background_add(turn, cubby_at(queued, i), input.wait);
        CUBBY_AUTO_VALUE cubby_value *words = words_of(message);
        cubby_array_push_take(
            items, CUBBY_OBJECT_OF(
                       {"claimed_run_id", cubby_string(turn->id)}, {"runner_id", runner_id(turn)},
                       {"claimed_at", cubby_int(now_seconds())}, {"event", make_event(turn)},
                       {"conversation", make_conversation(turn, words)},
                       {"actor", make_actor(turn, words)}, {"subject", make_subject(turn)},
                       {"input", make_input(turn, cubby_get(turn->context, "config"), words,
                                            cubby_get(message, "attachments"), &input)},
                       {"metadata", make_metadata(turn, message)}));
    }
    return items;
}
