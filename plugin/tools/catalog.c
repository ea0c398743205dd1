/* Turns the host's grants into the list that the model chooses from. */
#include "plugin/tools/catalog.h"

#include "plugin/box/export.h"
#include "plugin/tools/kept.h"
#include "plugin/tools/langbot/charset.h"
#include "plugin/tools/langbot/workbench.h"
#include "plugin/tools/offers.h"

#include <cubby/log.h>
#include <string.h>

static const char *name_of(const cubby_value *tool) {
    return cubby_get_string(tool, "tool_name", "");
}

static bool has_schema(const cubby_value *tool) {
    return cubby_value_is(cubby_get(tool, "parameters"), CUBBY_OBJECT);
}

bool catalog_grants(const cubby_value *context, const char *name) {
    const cubby_value *tools = cubby_get_path(context, "resources.tools");
    for (size_t i = 0; i < cubby_count(tools); i++) {
        if (strcmp(name_of(cubby_at(tools, i)), name) == 0) {
            return resource_allows(cubby_at(tools, i), "call");
        }
    }
    return false;
}

cubby_value *catalog_describe(const char *name, const char *description,
                              const cubby_value *schema) {
    /* Only people read `human_desc`, and it would travel with every request. */
    return CUBBY_OBJECT_OF({"name", cubby_string(name)}, {"human_desc", cubby_string(name)},
                           {"description", cubby_string(description)},
                           {"parameters", cubby_value_ref(schema)});
}

void catalog_clear(struct catalog *catalog) {
    cubby_value_clear(&catalog->offered);
    cubby_value_clear(&catalog->by_name);
    cubby_value_clear(&catalog->shelf);
}

/* Sorted, so that a provider's prompt cache sees the same prefix in every run. */
static cubby_value *usable_tools(const struct box *box) {
    const cubby_value *tools = cubby_get_path(box->link->context, "resources.tools");
    cubby_value *sorted = cubby_array();
    for (size_t i = 0; i < cubby_count(tools); i++) {
        const cubby_value *tool = cubby_at(tools, i);
        const char *name = name_of(tool);
        if (!*name || strcmp(name, EXPORT_TOOL) == 0 || strcmp(name, KEPT_TOOL) == 0 ||
            !resource_allows(tool, "call") || box_withholds_tool(box, tool)) {
            continue;
        }
        size_t at = cubby_count(sorted);
        while (at > 0 && strcmp(name_of(cubby_at(sorted, at - 1)), name) > 0) {
            at--;
        }
        if (at == 0 || strcmp(name_of(cubby_at(sorted, at - 1)), name) != 0) {
            cubby_array_insert_take(sorted, at, cubby_value_ref(tool));
        }
    }
    return sorted;
}

/* `grant` may be NULL. */
static void offer_take(struct catalog *catalog, cubby_value *tool, bool in_box,
                       const cubby_value *grant) {
    cubby_object_set_take(
        catalog->by_name, cubby_get_string(tool, "name", ""),
        CUBBY_OBJECT_OF({"parameters", cubby_value_ref(cubby_get(tool, "parameters"))},
                        {"in_box", cubby_bool(in_box)}, {"grant", cubby_value_ref(grant)}));
    cubby_array_push_take(catalog->offered, tool);
}

void catalog_add_take(struct catalog *catalog, cubby_value *tool) {
    if (cubby_get(catalog->by_name, cubby_get_string(tool, "name", ""))) {
        cubby_value_free(tool);
    } else {
        offer_take(catalog, tool, false, NULL);
    }
}

cubby_value *catalog_refusal(const struct catalog *catalog, const char *name) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&text, "the tool %s is not available in this run", name);
    for (size_t i = 0; i < cubby_count(catalog->offered); i++) {
        cubby_buffer_printf(&text, "%s%s", i == 0 ? ". The tools are: " : ", ",
                            cubby_get_string(cubby_at(catalog->offered, i), "name", ""));
    }
    return cubby_string_take(&text);
}

static cubby_request detail_request(const cubby_value *tool, const void *state) {
    (void)state;
    return cubby_request_tool_detail(name_of(tool));
}

int catalog_load(struct catalog *catalog, struct box *box, cubby_error *error) {
    *catalog = (struct catalog){cubby_array(), cubby_object()};
    CUBBY_AUTO_VALUE cubby_value *tools = usable_tools(box), *bare = cubby_array(), *details = NULL;
    for (size_t i = 0; i < cubby_count(tools); i++) {
        if (!has_schema(cubby_at(tools, i))) {
            cubby_array_push_take(bare, cubby_value_ref(cubby_at(tools, i)));
        }
    }
    CUBBY_TRY(link_call_each(box->link, bare, detail_request, NULL, &details, error));

    for (size_t i = 0, next = 0; i < cubby_count(tools); i++) {
        const cubby_value *tool = cubby_at(tools, i);
        const cubby_value *source =
            has_schema(tool) ? tool : cubby_get(cubby_at(details, next++), "result");
        if (!has_schema(source)) {
            cubby_log(CUBBY_LOG_WARNING, "run %s: the tool %s has no schema, so it is hidden",
                      cubby_run_id(box->link->run), name_of(tool));
            continue;
        }
        const char *description =
            cubby_get_string(source, "description", cubby_get_string(tool, "description", ""));
        const cubby_value *given = cubby_get(source, "parameters");
        CUBBY_AUTO_VALUE cubby_value *schema =
            box_owns_tool(tool) ? langbot_charset_schema(box, name_of(tool), given)
                                : cubby_value_ref(given);
        offer_take(catalog, catalog_describe(name_of(tool), description, schema),
                   box_owns_tool(tool), tool);
        catalog->has_platform_tools |=
            cubby_text_equals(cubby_get_text(tool, "tool_type"), "platform");
    }
    CUBBY_AUTO_VALUE cubby_value *sessions = langbot_session_tools(box);
    for (size_t i = 0; i < cubby_count(sessions); i++) {
        const cubby_value *tool = cubby_at(sessions, i);
        if (!cubby_get(catalog->by_name, cubby_get_string(tool, "name", ""))) {
            offer_take(catalog, cubby_value_ref(tool), true, NULL);
        }
    }
    CUBBY_AUTO_VALUE cubby_value *granted = catalog->offered;
    catalog->offered = offers_shorten(granted, catalog->by_name);
    if (box->needed) {
        catalog_add_take(catalog, exports_tool());
    }
    return 0;
}
