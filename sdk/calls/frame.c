/* The versioned error frame. Its text comes from a peer, so matching it has fixed limits. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <cubby/encoding.h>
#include <cubby/host.h>
#include <pcre2.h>

#define MATCH_LIMIT 200000
#define HEAP_LIMIT_KIB 2048

/* Each relay on the way puts the name of its exception in front. */
static const char PATTERN[] =
    "(?:(?:ActionCallError|BoxExportError|BoxValidationError): )*+" CUBBY_FRAME_PREFIX "(\\{.*\\})";

int cubby_frame_write(cubby_buffer *out, const cubby_value *frame, cubby_error *error) {
    cubby_buffer_append_string(out, CUBBY_FRAME_PREFIX);
    return cubby_json_write(out, frame, error);
}

/* The JSON of a message that is one whole frame, or empty text. */
static cubby_text frame_json(cubby_text message) {
    int code = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *pattern =
        pcre2_compile((PCRE2_SPTR)PATTERN, PCRE2_ZERO_TERMINATED,
                      PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_DOTALL, &code, &offset, NULL);
    pcre2_match_data *match = pcre2_match_data_create(2, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    cubby_text json = cubby_text_of(NULL);
    if (pattern && match && limits) {
        pcre2_set_match_limit(limits, MATCH_LIMIT);
        pcre2_set_heap_limit(limits, HEAP_LIMIT_KIB);
        if (pcre2_match(pattern, (PCRE2_SPTR)message.data, message.size, 0, 0, match, limits) > 1) {
            const PCRE2_SIZE *span = pcre2_get_ovector_pointer(match);
            json = (cubby_text){message.data + span[2], span[3] - span[2]};
        }
    }
    pcre2_match_context_free(limits);
    pcre2_match_data_free(match);
    pcre2_code_free(pattern);
    return json;
}

cubby_value *cubby_frame_read(const cubby_value *failure) {
    cubby_text message = cubby_get_text(failure, "message");
    cubby_text json = frame_json(cubby_text_head_chars(message, CUBBY_FRAME_MAX_CHARS));
    CUBBY_AUTO_VALUE cubby_value *frame = NULL;
    if (json.size > 0 && cubby_json_parse(json, &frame, NULL) == 0 &&
        cubby_get_string(frame, "code", NULL)) {
        return CUBBY_MOVE(frame);
    }
    const cubby_value *attached = cubby_get_path(failure, "data.error");
    return cubby_get_string(attached, "code", NULL) ? cubby_value_ref(attached) : NULL;
}
