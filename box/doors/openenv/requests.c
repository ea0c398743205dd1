/* Checks OpenEnv's requests, and gives outcomes their shape on the wire. */
#include "box/doors/openenv/requests.h"

#include "sdk/core/fields.h"

#define MAX_ID_CHARS 255

static cubby_value *on_the_wire(const cubby_value *outcome) {
    cubby_value *observation = cubby_value_copy(cubby_get(outcome, "observation"));
    cubby_object_set_take(observation, "metadata", cubby_value_ref(cubby_get(outcome, "metadata")));
    cubby_value *reply = cubby_value_copy(outcome);
    cubby_object_set_take(reply, "observation", observation);
    return reply;
}

static bool is_given(const cubby_value *object, const char *key) {
    return cubby_value_type(cubby_get(object, key)) != CUBBY_NULL;
}

static int reset_read(const cubby_value *data, episode_request *request, cubby_error *error) {
    static const field fields[] = {
        {"seed", FIELD_INT, .maximum = INT64_MAX},
        {"episode_id", FIELD_STRING, .maximum = MAX_ID_CHARS},
        {"task_name", FIELD_STRING},
        {0},
    };
    if (fields_check(data, fields, FIELDS_OPEN | FIELDS_NULL_IS_ABSENT, error) < 0) {
        return cubby_error_prefix(error, "a reset's data");
    }
    request->seed = cubby_get_int(data, "seed", -1);
    request->id = cubby_get_string(data, "episode_id", NULL);
    request->task = cubby_get_string(data, "task_name", NULL);
    /* Other fields are ignored, as on OpenEnv's server. These would silently play another task. */
    if (!request->task && (is_given(data, "task") || is_given(data, "task_id"))) {
        return cubby_fail(error, CUBBY_INVALID, "a reset names its task in task_name");
    }
    return 0;
}

static int reset_in_use(slot *slot, const cubby_value *data, cubby_wait wait, cubby_value **reply,
                        cubby_error *error) {
    episode_request request = {slot->environment};
    CUBBY_TRY(reset_read(data, &request, error));
    episode_clear(&slot->replaced);
    episode *started = NULL;
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    CUBBY_TRY(episode_start(&slot->table->pool, &request, wait, &started, &outcome, error));
    slot->replaced = slot->episode;
    slot->episode = started;
    *reply = on_the_wire(outcome);
    return 0;
}

int request_reset(slot *slot, const cubby_value *data, cubby_wait wait, cubby_value **reply,
                  cubby_error *error) {
    CUBBY_LOCK(&slot->in_use);
    return reset_in_use(slot, data, wait, reply, error);
}

int request_begin(slot *slot, const cubby_value *data, cubby_wait wait, cubby_value **statement,
                  cubby_error *error) {
    CUBBY_LOCK(&slot->in_use);
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(slot->episode ? 0 : reset_in_use(slot, data, wait, &reply, error));
    *statement = cubby_value_ref(episode_statement(slot->episode));
    return 0;
}

int action_check(const cubby_value *action, cubby_error *error) {
    static const field fields[] = {
        {"command", FIELD_ANY_STRING | FIELD_REQUIRED}, {"metadata", FIELD_OBJECT}, {0}};
    return fields_check(action, fields, 0, error) < 0 ? cubby_error_prefix(error, "the action") : 0;
}

int request_step(slot *slot, const cubby_value *action, int64_t timeout_ms, cubby_wait wait,
                 cubby_value **reply, cubby_error *error) {
    CUBBY_TRY(action_check(action, error));
    CUBBY_LOCK(&slot->in_use);
    if (!slot->episode) {
        return cubby_fail(
            error, CUBBY_DENIED,
            "there is no episode: reset first. A dropped connection ends its episode");
    }
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    CUBBY_TRY(episode_step(slot->episode, cubby_get_text(action, "command"), timeout_ms, wait,
                           &outcome, error));
    *reply = on_the_wire(outcome);
    return 0;
}

cubby_value *request_state(slot *slot) {
    CUBBY_LOCK(&slot->in_use);
    return slot->episode
               ? episode_state(slot->episode)
               : CUBBY_OBJECT_OF({"episode_id", cubby_null()}, {"step_count", cubby_int(0)});
}
