/* What an MCP server sends, read as a stream, a tool and a result; and a file of servers. */
#include "tests/fuzz/fuzz.h"
#include "tools/bot/mcp/result.h"
#include "tools/bot/mcp/settings.h"
#include "tools/bot/mcp/stream.h"
#include "tools/bot/mcp/tool.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>

static int keep(void *user, cubby_text message, cubby_error *error) {
    (void)error;
    cubby_array_push_take(user, cubby_bytes(message.data, message.size));
    return 0;
}

static cubby_value *messages_of(mcp_framing framing, cubby_text input, size_t step) {
    cubby_value *messages = cubby_array();
    AUTO_MCP_STREAM mcp_stream stream = mcp_stream_init(framing, keep, messages);
    for (size_t at = 0; at < input.size; at += step) {
        cubby_text piece = {input.data + at, MIN(step, input.size - at)};
        FUZZ_REQUIRE(mcp_stream_feed(&stream, piece, NULL) == 0);
    }
    FUZZ_REQUIRE(mcp_stream_end(&stream, NULL) == 0);
    cubby_array_push_take(messages, cubby_value_ref(stream.last_id));
    return messages;
}

static int save(void *user, const char *name, cubby_text content, cubby_value **path,
                cubby_error *error) {
    (void)user, (void)content, (void)error;
    FUZZ_REQUIRE(*name && *name != '.' && !strchr(name, '/'));
    *path = cubby_string(name);
    return 0;
}

void fuzz_mcp(cubby_text input) {
    for (mcp_framing framing = MCP_LINES; framing <= MCP_BODY; framing++) {
        CUBBY_AUTO_VALUE cubby_value *whole = messages_of(framing, input, input.size);
        CUBBY_AUTO_VALUE cubby_value *split = messages_of(framing, input, 1);
        FUZZ_REQUIRE(cubby_value_equals(whole, split));
    }
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    cubby_json_parse(input, &parsed, NULL);
    CUBBY_AUTO_VALUE cubby_value *tool =
        mcp_tool_read(cubby_get_string(parsed, "server", "s"), parsed);
    FUZZ_REQUIRE(!tool || cubby_get_text(tool, "name").size <= 64);
    CUBBY_AUTO_VALUE cubby_value *secrets = CUBBY_OBJECT_OF({"secret", cubby_bool(true)});
    CUBBY_AUTO_VALUE cubby_value *text =
        mcp_result_text(parsed, &(mcp_result_options){"tool", secrets, save});
    FUZZ_REQUIRE(cubby_as_text(text).size > 0);

    AUTO_MCP_SETTINGS mcp_settings settings = mcp_settings_init();
    cubby_error error;
    fuzz_succeeded(mcp_settings_parse(&settings, input, "/", &error), &error);
}
