/* Runs look.py through `exec`, and reads what it prints. */
#include "plugin/box/look.h"

#include "plugin/box/runtime.h"
#include "plugin/box/survey.h"
#include "plugin/sight/reader.h"
#include "plugin/tools/catalog.h"
#include "plugin/tools/sandbox.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>

#define FILE_HEAD_CHARS 800
#define MESSAGE_HEAD_CHARS 2400
#define WORKBOOK_LINES 8
#define MAX_WORKBOOKS 4
#define MAX_KIND_CHARS 80
#define MAX_NAME_BYTES 255
#define MAX_OUTPUT_CHARS 3900 /* LangBot passes on 4,000. */
#define MAX_SCRIPT_BYTES ((size_t)1 << 20)

extern const char look_script[], look_closer_script[], reader_signatures_source[];

struct look {
    struct box *box;
    cubby_value *attachments;
    const char *inbox;
    size_t head_chars; /* For each file. */
};

static size_t next_with_path(const cubby_value *attachments, size_t index) {
    while (index < cubby_count(attachments) && !cubby_get(cubby_at(attachments, index), "path")) {
        index++;
    }
    return index;
}

/* Takes the next line of `output` if it begins with `mark`. */
static bool take_line(cubby_text *output, char mark, cubby_text *line) {
    const char *end = memchr(output->data, '\n', output->size);
    if (!end || *output->data != mark) {
        return false;
    }
    *line = (cubby_text){output->data + 1, (size_t)(end - output->data) - 1};
    *output = (cubby_text){end + 1, output->size - line->size - 2};
    return true;
}

static void read_findings(const struct look *look, cubby_text *output, cubby_value *attachment) {
    cubby_text line;
    if (!take_line(output, '=', &line)) {
        return;
    }
    if (line.size > 0 && line.size <= MAX_NAME_BYTES && !memchr(line.data, '/', line.size)) {
        cubby_object_set_take(
            attachment, "path",
            cubby_string_printf("%s/%.*s", look->inbox, (int)line.size, line.data));
    }
    if (take_line(output, ':', &line)) {
        cubby_object_set_take(attachment, "kind",
                              cubby_string_text(cubby_text_head_chars(line, MAX_KIND_CHARS)));
    }
    cubby_value *head = cubby_array();
    for (size_t chars = 0; take_line(output, '|', &line);) {
        chars += cubby_text_count_chars(line) + 1;
        if (chars <= look->head_chars + 1) {
            cubby_array_push_take(head, cubby_string_text(line));
        }
    }
    cubby_object_set_take(attachment, "head", head);
}

static void append_word(cubby_buffer *script, cubby_text word) {
    cubby_buffer_append_string(script, " ");
    cubby_buffer_append_quoted(script, word);
}

/* Looks at as many as one command can report on, from `first`. Gives the index of the next. */
static size_t look_at_some(const struct look *look, size_t first) {
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(MAX_SCRIPT_BYTES);
    cubby_buffer_append_string(&script, "python3 -ISX utf8 -c");
    append_word(&script, cubby_text_of(look_script));
    append_word(&script, cubby_text_of(look_closer_script));
    append_word(&script, cubby_text_of(reader_signatures_source));
    cubby_buffer_printf(&script, " %s %zu", look->inbox, look->head_chars);
    size_t end = first;
    for (size_t chars = 0; end < cubby_count(look->attachments);
         end = next_with_path(look->attachments, end + 1)) {
        const cubby_value *attachment = cubby_at(look->attachments, end);
        cubby_text name = cubby_get_text(attachment, "short_name");
        chars += name.size + MAX_KIND_CHARS + look->head_chars;
        if (chars > MAX_OUTPUT_CHARS) {
            break;
        }
        append_word(&script, cubby_get_text(attachment, "path"));
        append_word(&script, name);
    }
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_error error = {0};
    if (sandbox_run_take(&(struct sandbox){look->box}, &script, &result, &error) < 0 ||
        cubby_get_text(result, "stderr").size > 0) {
        CUBBY_AUTO_VALUE cubby_value *said = cubby_json_string(cubby_get(result, "stderr"));
        box_log(look->box, "had trouble with the first look at attachments:",
                result ? cubby_as_string(said, "") : error.message);
    }
    cubby_text output = cubby_get_text(result, "stdout");
    for (size_t i = first; i < end; i = next_with_path(look->attachments, i + 1)) {
        cubby_value *attachment = cubby_value_copy(cubby_at(look->attachments, i));
        read_findings(look, &output, attachment);
        cubby_array_set_take(look->attachments, i, attachment);
    }
    return end;
}

/* The lines of `text` that fit. */
static cubby_value *head_of(cubby_text text, size_t max_chars) {
    cubby_value *head = cubby_array();
    for (text = cubby_text_head_chars(text, max_chars); text.size > 0;) {
        size_t size = 0;
        while (size < text.size &&
               (text.data[size] == '\t' || !iscntrl((unsigned char)text.data[size]))) {
            size++;
        }
        cubby_array_push_take(head, cubby_string_text((cubby_text){text.data, size}));
        size += size < text.size;
        text = (cubby_text){text.data + size, text.size - size};
    }
    return head;
}

/* A workbook begins as `read` shows it: the names of its sheets, and the first rows. */
static void look_in_workbooks(const struct look *look) {
    CUBBY_AUTO_VALUE cubby_value *pages = cubby_array(), *answers = NULL;
    size_t indexes[MAX_WORKBOOKS], count = 0;
    for (size_t i = 0; i < cubby_count(look->attachments) && count < MAX_WORKBOOKS; i++) {
        const cubby_value *attachment = cubby_at(look->attachments, i);
        if (cubby_text_ends_with(cubby_get_text(attachment, "kind"), " workbook")) {
            CUBBY_AUTO_VALUE cubby_value *asked =
                CUBBY_OBJECT_OF({"path", cubby_value_ref(cubby_get(attachment, "path"))},
                                {"limit", cubby_int(WORKBOOK_LINES)});
            cubby_value *page = reader_page(asked, (size_t)2 * FILE_HEAD_CHARS, false);
            cubby_object_set_take(page, "without_offsets", cubby_bool(true));
            cubby_array_push_take(pages, page);
            indexes[count++] = i;
        }
    }
    cubby_error error = {0};
    if (count > 0 && reader_ask(&(struct sandbox){look->box}, pages, NULL, &answers, &error) < 0) {
        box_log(look->box, "could not look into a workbook:", error.message);
    }
    for (size_t i = 0; i < count; i++) {
        cubby_text text = cubby_as_text(cubby_get_path(cubby_at(answers, i), "result.content"));
        cubby_value *attachment = cubby_value_copy(cubby_at(look->attachments, indexes[i]));
        cubby_object_set_take(attachment, "head", head_of(text, look->head_chars));
        cubby_array_set_take(look->attachments, indexes[i], attachment);
    }
}

void look_at_attachments(struct box *box, cubby_value *attachments) {
    size_t count = 0;
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        count += cubby_get(cubby_at(attachments, i), "path") != NULL;
    }
    if (count == 0 || !catalog_grants(box->link->context, "exec")) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *inbox = runtime_inbox(box);
    survey_begin(box);
    struct look look = {box, attachments, cubby_as_string(inbox, ""),
                        MIN(FILE_HEAD_CHARS, MESSAGE_HEAD_CHARS / count)};
    for (size_t next = next_with_path(attachments, 0); next < cubby_count(attachments);) {
        next = look_at_some(&look, next);
    }
    look_in_workbooks(&look);
}
