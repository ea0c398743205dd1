/* Our host marks a model that has no vision. LangBot tells a runner nothing of a model's abilities,
 * but a pipeline puts "[Image]" in place of each image if its primary model has no vision. */
#include "plugin/sight/vision.h"

#include "plugin/context/message.h"
#include "plugin/memory/store.h"

#include <string.h>

/* The id of a primary model that LangBot has kept images from, or an empty string. */
static const struct store_name BLIND_MODEL = {"blind-model", 1, .lasts = true};

static const char LEFT_OUT[] =
    "[An image is left out here: you cannot be shown it. Your tools can still work on its file.]";

enum evidence {
    NONE,
    SEES,
    BLIND
};

static const char *primary_of(const cubby_value *context) {
    const cubby_value *model = cubby_get_path(context, "config.model");
    return cubby_as_string(model, cubby_get_string(model, "primary", ""));
}

static enum evidence evidence_of(const cubby_value *context) {
    const cubby_value *contents = cubby_get_path(context, "input.contents");
    const cubby_value *attachments = cubby_get_path(context, "input.attachments");
    bool replaced = false, attached = false;
    if (cubby_as_text(cubby_get_path(context, "runtime.langbot_version")).size == 0 ||
        !cubby_as_bool(cubby_get_path(context, "delivery.automatic_reply"), false)) {
        return NONE;
    }
    for (size_t i = 0; i < cubby_count(contents); i++) {
        if (part_is_image(cubby_at(contents, i))) {
            return SEES;
        }
        replaced |= cubby_text_equals(cubby_get_text(cubby_at(contents, i), "text"), "[Image]");
    }
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        attached |= part_is(cubby_at(attachments, i), "image");
    }
    return replaced && attached ? BLIND : NONE;
}

static bool was_blind(const struct link *link) {
    const char *stored = cubby_as_string(store_get(link, &BLIND_MODEL), "");
    return *stored && strcmp(stored, primary_of(link->context)) == 0;
}

bool vision_has(const struct link *link, const char *model) {
    const char *primary = primary_of(link->context);
    model = model ? model : primary;
    const cubby_value *granted = cubby_get_path(link->context, "resources.models");
    for (size_t i = 0; i < cubby_count(granted); i++) {
        if (cubby_text_equals(cubby_get_text(cubby_at(granted, i), "model_id"), model) &&
            !cubby_get_bool(cubby_at(granted, i), "vision", true)) {
            return false;
        }
    }
    enum evidence evidence = strcmp(model, primary) == 0 ? evidence_of(link->context) : SEES;
    return !link->blind && (evidence == NONE ? !was_blind(link) : evidence == SEES);
}

void vision_remember(struct link *link) {
    enum evidence evidence = evidence_of(link->context);
    if (evidence != NONE && (evidence == BLIND) != was_blind(link) && store_is_there(link)) {
        CUBBY_AUTO_VALUE cubby_value *id =
            cubby_string(evidence == BLIND ? primary_of(link->context) : "");
        store_set(link, &BLIND_MODEL, id, &(cubby_error){0});
    }
}

static bool has_image(const cubby_value *message) {
    const cubby_value *parts = cubby_get(message, "content");
    for (size_t i = 0; i < cubby_count(parts); i++) {
        if (part_is_image(cubby_at(parts, i))) {
            return true;
        }
    }
    return false;
}

bool vision_any_image(const cubby_value *messages) {
    for (size_t i = 0; i < cubby_count(messages); i++) {
        if (has_image(cubby_at(messages, i))) {
            return true;
        }
    }
    return false;
}

static cubby_value *message_without_images(const cubby_value *message) {
    CUBBY_AUTO_VALUE cubby_value *parts = cubby_value_copy(cubby_get(message, "content"));
    for (size_t i = 0; i < cubby_count(parts); i++) {
        if (part_is_image(cubby_at(parts, i))) {
            cubby_array_set_take(parts, i, part_new_take(cubby_string(LEFT_OUT)));
        }
    }
    /* As one string, since a server without vision may take no list of parts either. */
    cubby_value *changed = cubby_value_copy(message);
    cubby_object_set_take(changed, "content", content_text(parts, "\n"));
    return changed;
}

cubby_value *vision_without_images(const cubby_value *messages) {
    cubby_value *changed = cubby_value_copy(messages);
    for (size_t i = 0; i < cubby_count(messages); i++) {
        if (has_image(cubby_at(messages, i))) {
            cubby_array_set_take(changed, i, message_without_images(cubby_at(messages, i)));
        }
    }
    return changed;
}
