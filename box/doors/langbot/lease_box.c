/* A lease's settings as its box's spec. */
#include "box/doors/langbot/lease_box.h"

#include "box/doors/langbot/chats.h"
#include "box/engine/image.h"

#include <string.h>

/* What an operator changes in LangBot for each limit. Only MCP servers have leases that are no
 * chat's. */
static cubby_value *limit_names_of(const lease *one) {
    static const char profile[] = "box.local.profile in LangBot's config.yaml";
    static const char server[] = "the MCP server's box settings in LangBot";
    bool is_chat = chat_has_session(one->id);
    return CUBBY_OBJECT_OF(
        {"memory_bytes",
         cubby_string(is_chat ? profile
                              : "box.default_memory_mb in LangBot's config.yaml, or the MCP "
                                "server's own memory_mb")},
        {"max_processes", cubby_string(is_chat ? profile : server)},
        {"cpu_percent", cubby_string(is_chat ? profile : server)},
        {"disk_bytes", cubby_string("box.local.workspace_quota_mb in LangBot's config.yaml")});
}

static cubby_value *notes_take(const lease *one, cubby_value *chat) {
    return CUBBY_OBJECT_OF({"settings", cubby_value_ref(one->settings)}, {"chat", chat});
}

static cubby_value *box_spec_of(const lease *one, const cubby_value *network) {
    const cubby_value *settings = one->settings;
    int64_t quota_mb = cubby_get_int(settings, "workspace_quota_mb", 0);
    int64_t percent = (int64_t)(cubby_as_float(cubby_get(settings, "cpus"), 1) * 100);
    bool online = cubby_text_equals(cubby_get_text(settings, "network"), "on");
    return CUBBY_OBJECT_OF(
        {"memory_bytes", cubby_int(cubby_get_int(settings, "memory_mb", 0) << 20)},
        {"max_processes", cubby_value_ref(cubby_get(settings, "pids_limit"))},
        {"cpu_percent", cubby_int(percent > 0 ? percent : 1)},
        {"disk_bytes", quota_mb > 0 ? cubby_int(quota_mb << 20) : cubby_null()},
        {"network", cubby_value_ref(online ? network : NULL)}, {"limit_names", limit_names_of(one)},
        {"notes", notes_take(one, NULL)});
}

int lease_box_open(lease *one, engine *boxes, const cubby_value *network, cubby_wait wait,
                   cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *spec = box_spec_of(one, network);
    CUBBY_AUTO_VALUE cubby_value *image = NULL;
    image_find(engine_state_fd(boxes), cubby_get_string(one->settings, "image", ""), &image, NULL);
    box_key key = {WIRE_DOOR, one->tenant.name, one->id};
    CUBBY_TRY(box_open(boxes, &key, BOX_FIND_OR_CREATE, spec, &one->box, error));
    CUBBY_AUTO_VALUE cubby_value *found = box_describe(one->box);
    const cubby_value *chat = cubby_get_path(found, "spec.notes.chat");
    cubby_object_set_take(spec, "notes", notes_take(one, chat ? cubby_value_ref(chat) : NULL));
    /* An image is used if there is one of that name, and a box keeps the first that it gets. */
    if (image && !cubby_get(found, "image")) {
        cubby_object_set_take(spec, "image", cubby_value_ref(cubby_get(image, "name")));
    } else if (cubby_value_equals(cubby_get_path(found, "spec.notes"), cubby_get(spec, "notes")) &&
               cubby_value_equals(cubby_get_path(found, "spec.network"),
                                  cubby_get(spec, "network")) &&
               cubby_get_path(found, "spec.limit_names")) {
        return 0;
    }
    CUBBY_TRY(box_update(one->box, spec, error));
    return box_stop(one->box, wait, error);
}

bool lease_box_is_gone(const lease *one) {
    AUTO_BOX box *found = NULL;
    box_key key = {WIRE_DOOR, one->tenant.name, one->id};
    cubby_error error;
    int result = box_open(box_engine(one->box), &key, BOX_FIND, NULL, &found, &error);
    return result == CUBBY_NOT_FOUND || (found && strcmp(box_id(found), box_id(one->box)) != 0);
}
