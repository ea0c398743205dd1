/* A call is a chat template's marker, or JSON in the shape of one. Inside code and reasoning, where
 * a model may well talk of calls, only a block that is a call of a tool on offer counts. */
#include "plugin/habits/written_call.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* How much of a piece of JSON is looked at. */
#define HEAD_BYTES 160

static const char *const MARKERS[] = {"<tool_call>",         "<tool_calls>",
                                      "<|tool_call",         "<tool_use>",
                                      "[TOOL_CALLS]",        "<function=",
                                      "<function_call",      "<invoke name=",
                                      "<|python_tag|>",      "<|channel|>commentary",
                                      "<｜tool▁call",        "<｜DSML｜",
                                      "<minimax:tool_call>", "<seed:tool_call>",
                                      "```tool_code",        "```tool_call"};
static const char *const NAME_KEYS[] = {"name", "tool", "tool_name", "function"};
static const char *const ARGUMENT_KEYS[] = {"\"arguments\":", "\"parameters\":", "\"args\":"};

enum verdict {
    NO,
    TOO_EARLY,
    YES
};

static enum verdict begins(cubby_text text, const char *start) {
    size_t size = strlen(start);
    if (memcmp(text.data, start, text.size < size ? text.size : size) != 0) {
        return NO;
    }
    return text.size < size ? TOO_EARLY : YES;
}

/* Whether the JSON has a name that begins with `name`, which ends with a quote to be exact. */
static bool has_name(const char *json, const char *name, const char *end) {
    for (size_t i = 0; i < CUBBY_COUNT(NAME_KEYS); i++) {
        char member[HEAD_BYTES * 2];
        snprintf(member, sizeof member, "\"%s\":\"%s%s", NAME_KEYS[i], name, end);
        if (strstr(json, member)) {
            return true;
        }
    }
    return false;
}

static bool is_call(const char *json, const cubby_value *tools, bool in_block) {
    bool has_arguments = false, offered = false;
    for (size_t i = 0; i < CUBBY_COUNT(ARGUMENT_KEYS); i++) {
        has_arguments |= strstr(json, ARGUMENT_KEYS[i]) != NULL;
    }
    for (size_t i = 0; has_arguments && i < cubby_count(tools); i++) {
        offered |= has_name(json, cubby_get_string(cubby_at(tools, i), "name", ""), "\"");
    }
    bool plainly = begins(cubby_text_of(json), "{\"arguments\":{") == YES ||
                   (strstr(json, "\"arguments\":") && has_name(json, "", ""));
    return offered || (plainly && !in_block);
}

static enum verdict begins_json(const struct written_call *scan, cubby_text text, bool whole) {
    static const char *const openings[] = {"{\"",     "[{\"",       "```{\"",
                                           "```[{\"", "```json{\"", "```json[{\""};
    char head[HEAD_BYTES + 1] = "";
    size_t size = 0;
    for (size_t i = 0; i < text.size && i < HEAD_BYTES; i++) {
        if (!isspace((unsigned char)text.data[i])) {
            head[size++] = text.data[i];
        }
    }
    for (size_t i = 0; i < CUBBY_COUNT(openings); i++) {
        enum verdict opens = begins((cubby_text){head, size}, openings[i]);
        if (opens == YES && is_call(head + strlen(openings[i]) - 2, scan->tools, *head == '`')) {
            return YES;
        }
        if (opens != NO && !whole && text.size < HEAD_BYTES) {
            return TOO_EARLY;
        }
    }
    return NO;
}

static enum verdict begins_call(const struct written_call *scan, cubby_text text, bool whole) {
    cubby_text rest = {text.data + scan->clean, text.size - scan->clean};
    bool example = *rest.data == '`' && scan->allows_examples &&
                   cubby_text_trim((cubby_text){text.data, scan->clean}).size > 0;
    if (scan->in_block || scan->in_span || scan->in_reasoning || example) {
        return NO;
    }
    enum verdict best = *rest.data == '<' ? NO : begins_json(scan, rest, whole);
    for (size_t i = 0; i < CUBBY_COUNT(MARKERS); i++) {
        enum verdict one = begins(rest, MARKERS[i]);
        best = one > best && (one == YES || !whole) ? one : best;
    }
    return best;
}

/* Steps over a byte or a delimiter. Gives false if it is too early to say which. */
static bool step(struct written_call *scan, cubby_text rest, bool whole) {
    const char *tag = scan->in_reasoning ? "</think>" : "<think>";
    enum verdict block = begins(rest, "```"), reasoning = begins(rest, tag);
    if (!whole && (block == TOO_EARLY || reasoning == TOO_EARLY)) {
        return false;
    }
    if (reasoning == YES && !scan->in_block && !scan->in_span) {
        scan->in_reasoning = !scan->in_reasoning;
    } else if (block == YES && !scan->in_reasoning) {
        scan->in_block = !scan->in_block;
    } else if (*rest.data == '`' && !scan->in_block && !scan->in_reasoning) {
        scan->in_span = !scan->in_span;
    }
    scan->in_span &= *rest.data != '\n';
    scan->clean += block == YES ? 3 : 1;
    return true;
}

void written_call_scan(struct written_call *scan, cubby_text text, bool whole) {
    if (cubby_count(scan->tools) == 0) {
        scan->clean = text.size;
    }
    while (scan->clean < text.size && !scan->found) {
        cubby_text rest = {text.data + scan->clean, text.size - scan->clean};
        if (!*rest.data || !strchr("<[{`\n", *rest.data)) {
            scan->clean++;
            continue;
        }
        enum verdict verdict = *rest.data == '\n' ? NO : begins_call(scan, text, whole);
        scan->found = verdict == YES;
        if (verdict != NO || !step(scan, rest, whole)) {
            return;
        }
    }
}
