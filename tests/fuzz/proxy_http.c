/* The HTTP that the proxy reads. What it passes on must be exactly one request. */
#include "box/proxy/rules.h"
#include "tests/fuzz/fuzz.h"

/* Gives 1 for a whole request, and leaves what follows it in `input`. */
static int pass_request(cubby_text *input, bool within_tls, cubby_buffer *out) {
    AUTO_MESSAGE message *request = message_new(true);
    cubby_error error;
    endpoint place;
    int whole = message_read_head(request, input, &error);
    if (!fuzz_succeeded(whole, &error) || whole == 0 ||
        !fuzz_succeeded(message_locate(request, within_tls, &place, &error), &error) ||
        cubby_text_equals(cubby_text_of(message_method(request)), "CONNECT")) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *rules = CUBBY_ARRAY_OF(CUBBY_OBJECT_OF(
        {"match_hosts", CUBBY_ARRAY_OF(cubby_string("*.test"), cubby_string("10.0.0.0/8"))},
        {"match_paths", CUBBY_ARRAY_OF(cubby_string("/v1/*"), cubby_string("*/runs"))},
        {"headers", CUBBY_ARRAY_OF(CUBBY_OBJECT_OF({"name", cubby_string("Key")},
                                                   {"value", cubby_string("ours")}))}));
    message_write_head(request, rules_headers_for(rules, &place, request), out);
    whole = message_read_body(request, input, out, &error);
    return fuzz_succeeded(whole, &error) && whole > 0;
}

void fuzz_proxy_http(cubby_text input) {
    for (int within_tls = 0; within_tls < 2; within_tls++) {
        CUBBY_AUTO_BUFFER cubby_buffer sent = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        CUBBY_AUTO_BUFFER cubby_buffer again = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        cubby_text rest = input;
        if (pass_request(&rest, within_tls, &sent)) {
            /* Reading it again may refuse it, as a server may, but must not end it early. */
            rest = cubby_buffer_text(&sent);
            FUZZ_REQUIRE(!pass_request(&rest, true, &again) || rest.size == 0);
        }
    }
    AUTO_MESSAGE message *response = message_new(false);
    CUBBY_AUTO_BUFFER cubby_buffer head = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    if (message_read_head(response, &input, NULL) == 1) {
        message_write_head(response, NULL, &head);
        FUZZ_REQUIRE(cubby_text_ends_with(cubby_buffer_text(&head), "\r\n\r\n"));
    }
}
