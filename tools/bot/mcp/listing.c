/* Each page is read and dropped before the next is asked for. */
#include "tools/bot/mcp/listing.h"

#include "tools/bot/mcp/secrets.h"
#include "tools/bot/mcp/tool.h"

#define MAX_PAGES 100
#define MAX_TOOLS 500
#define MAX_INSTRUCTION_BYTES 2048

static bool lists(const cubby_value *names, const cubby_value *tool) {
    for (size_t i = 0; i < cubby_count(names); i++) {
        if (cubby_value_equals(cubby_at(names, i), cubby_get(tool, "name"))) {
            return true;
        }
    }
    return false;
}

/* Gives how many could not be used. */
static int64_t add_tools(const cubby_value *settings, const cubby_value *page, cubby_value *tools) {
    const cubby_value *only = cubby_get(settings, "only");
    int64_t unusable = 0;
    for (size_t i = 0; i < cubby_count(page); i++) {
        const cubby_value *listed = cubby_at(page, i);
        if ((only && !lists(only, listed)) || lists(cubby_get(settings, "without"), listed)) {
            continue;
        }
        if (cubby_count(tools) == MAX_TOOLS || unusable >= MAX_TOOLS) {
            unusable++;
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *safe =
            mcp_secrets_hide(cubby_get(settings, "secrets"), listed);
        /* A tool is called by its name, even if a weak password is part of that. */
        if (!cubby_value_equals(cubby_get(safe, "name"), cubby_get(listed, "name"))) {
            cubby_object_set_take(safe, "name", cubby_value_ref(cubby_get(listed, "name")));
        }
        cubby_value *tool = mcp_tool_read(cubby_get_string(settings, "name", ""), safe);
        if (tool) {
            cubby_object_set_text_take(tools, cubby_get_text(tool, "name"), tool);
        }
        unusable += !tool;
    }
    return unusable;
}

int mcp_listing_fetch(mcp_connection *connection, const cubby_value *settings, cubby_wait wait,
                      cubby_value **listing, cubby_error *error) {
    const cubby_value *greeting = mcp_connection_greeting(connection);
    CUBBY_AUTO_VALUE cubby_value *tools = cubby_object(), *params = cubby_object();
    int64_t unusable = 0;
    for (int pages = 0; params; pages++) {
        if (pages == MAX_PAGES) {
            return cubby_fail(error, CUBBY_LIMIT, "its list of tools has over %d pages", MAX_PAGES);
        }
        CUBBY_AUTO_VALUE cubby_value *page = NULL;
        int code = mcp_connection_ask(connection, &(mcp_request){"tools/list", params}, wait, &page,
                                      error);
        bool has_none = code == CUBBY_REMOTE && !cubby_get_path(greeting, "capabilities.tools");
        CUBBY_TRY(has_none ? 0 : code);
        unusable += add_tools(settings, cubby_get(page, "tools"), tools);
        const cubby_value *cursor = cubby_get(page, "nextCursor");
        cubby_value_free(params);
        params = cubby_as_text(cursor).size > 0
                     ? CUBBY_OBJECT_OF({"cursor", cubby_value_ref(cursor)})
                     : NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *said =
        mcp_secrets_hide(cubby_get(settings, "secrets"), cubby_get(greeting, "instructions"));
    cubby_text start =
        cubby_text_head_bytes(cubby_text_trim(cubby_as_text(said)), MAX_INSTRUCTION_BYTES);
    *listing =
        CUBBY_OBJECT_OF({"tools", CUBBY_MOVE(tools)}, {"instructions", cubby_string_text(start)},
                        {"unusable", cubby_int(unusable)});
    return 0;
}
