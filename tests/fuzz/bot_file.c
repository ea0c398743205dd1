/* The bot's file. */
#include "tests/fuzz/fuzz.h"
#include "tools/cli/bot/config.h"
#include "tools/cli/bot/section.h"

#include <cubby/encoding.h>

/* These keys would have the fuzzer's text opened as a path. */
static bool names_a_file(const cubby_value *root) {
    const cubby_value *boxes = section_get(root, "boxes");
    return section_get(root, "mcp") || section_get(boxes, "network_rules") ||
           section_get(boxes, "extra_roots");
}

void fuzz_bot_file(cubby_text input) {
    CUBBY_CLEANUP(document_clear) document file = document_parse("f", input);
    FUZZ_REQUIRE(file.root || cubby_count(file.mistakes) > 0);
    CUBBY_AUTO_VALUE cubby_value *json = node_to_json(file.root);
    FUZZ_REQUIRE(!cubby_value_failed(json));
    if (names_a_file(file.root)) {
        return;
    }
    AUTO_BOT_CONFIG bot_config config = {0};
    bot_config_parse(&(bot_paths){"f", "state"}, input, &config);
    const cubby_value *mistakes = config.file.mistakes;
    FUZZ_REQUIRE(cubby_count(mistakes) <= DOCUMENT_MAX_MISTAKES);
    for (size_t i = 0; i < cubby_count(mistakes); i++) {
        FUZZ_REQUIRE(cubby_text_starts_with(cubby_as_text(cubby_at(mistakes, i)), "f:"));
    }
    for (size_t i = 0; cubby_count(mistakes) == 0 && i < config.host.account_count; i++) {
        FUZZ_REQUIRE(host_check_account_name(config.accounts[i].name, NULL) == 0);
    }
}
