/* Types and required names are the host's, so that an offer is never wider than its tool. */
#include "plugin/tools/offers.h"

#include "plugin/tools/catalog.h"

#include <cubby/encoding.h>

extern const char offers_json[];

static const cubby_value *offers_table(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static cubby_value *table;
    CUBBY_LOCK(&lock);
    if (!table) {
        cubby_json_parse(cubby_text_of(offers_json), &table, NULL);
    }
    return table;
}

static cubby_value *short_property(const cubby_value *full, const cubby_value *words) {
    const cubby_value *type = cubby_get(full, "type"), *choices = cubby_get(full, "enum");
    return CUBBY_OBJECT_OF(
        {"type", type ? cubby_value_ref(type) : NULL},
        {"enum", choices ? cubby_value_ref(choices) : NULL},
        {"description", cubby_as_text(words).size > 0 ? cubby_value_ref(words) : NULL});
}

static cubby_value *short_schema(const cubby_value *full, const cubby_value *wanted) {
    const cubby_value *all = cubby_get(full, "properties"), *required = cubby_get(full, "required");
    cubby_value *properties = cubby_object();
    for (size_t i = 0; i < cubby_count(wanted); i++) {
        const char *name = cubby_key_at(wanted, i).data;
        if (cubby_get(all, name)) {
            cubby_object_set_take(properties, name,
                                  short_property(cubby_get(all, name), cubby_at(wanted, i)));
        }
    }
    for (size_t i = 0; i < cubby_count(required); i++) {
        const char *name = cubby_as_string(cubby_at(required, i), "");
        if (!cubby_get(properties, name) && cubby_get(all, name)) {
            cubby_object_set_take(properties, name, cubby_value_ref(cubby_get(all, name)));
        }
    }
    return CUBBY_OBJECT_OF({"type", cubby_string("object")}, {"properties", properties},
                           {"required", required ? cubby_value_ref(required) : NULL});
}

static const cubby_value *box_tool(const cubby_value *by_name, const char *name) {
    const cubby_value *tool = cubby_get(by_name, name);
    return cubby_get_bool(tool, "in_box", false) ? tool : NULL;
}

cubby_value *offers_shorten(const cubby_value *tools, const cubby_value *by_name) {
    const cubby_value *table = offers_table();
    cubby_value *offered = cubby_array();
    for (size_t i = 0; i < cubby_count(table); i++) {
        const char *name = cubby_key_at(table, i).data;
        const cubby_value *offer = cubby_at(table, i), *tool = box_tool(by_name, name);
        const char *description = cubby_get_string(offer, "description", NULL);
        if (tool && description) {
            CUBBY_AUTO_VALUE cubby_value *schema =
                short_schema(cubby_get(tool, "parameters"), cubby_get(offer, "parameters"));
            cubby_array_push_take(offered, catalog_describe(name, description, schema));
        }
    }
    for (size_t i = 0; i < cubby_count(tools); i++) {
        const char *name = cubby_get_string(cubby_at(tools, i), "name", "");
        const cubby_value *offer = box_tool(by_name, name) ? cubby_get(table, name) : NULL;
        if (!cubby_get(offer, "description") &&
            !box_tool(by_name, cubby_get_string(offer, "needless_with", ""))) {
            cubby_array_push_take(offered, cubby_value_ref(cubby_at(tools, i)));
        }
    }
    return offered;
}
