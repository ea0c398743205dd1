/* `cubby box ls`. */
#include "tools/cli/commands/box.h"

#include "sdk/core/file.h"
#include "system/terminal_table.h"
#include "system/terminal_text.h"
#include "tools/cli/box_labels.h"

#include <cubby/encoding.h>

#define MAX_LISTING_BYTES ((size_t)256 << 20)

typedef struct ls_options {
    const char *door;
    bool json;
} ls_options;

static const flag ls_flags[] = {
    {"door", FLAG_STRING, offsetof(ls_options, door), "DOOR",
     "Only the boxes of one door, such as chat or langbot"},
    {"json", FLAG_SWITCH, offsetof(ls_options, json), NULL, "Print an array of JSON objects"},
    {NULL},
};

static const char *const headings[] = {"ID",        "DOOR", "STATE",      "SIZE",
                                       "LAST USED", "NAME", "LAST ERROR", "CHAT"};

static cubby_value *text_cell(const cubby_value *box, const char *key) {
    CUBBY_AUTO_BUFFER cubby_buffer cell = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_text text = cubby_get_text(box, key);
    terminal_text_append(&cell, text.size ? text : cubby_text_of("-"), false);
    return cubby_string_take(&cell);
}

/* A LangBot box's own name is only a hash. */
static cubby_value *name_cell(const cubby_value *box) {
    CUBBY_AUTO_VALUE cubby_value *name = text_cell(box, "name");
    CUBBY_AUTO_VALUE cubby_value *chat = text_cell(cubby_get(box, "chat"), "name");
    return cubby_get(box, "chat")
               ? cubby_string_printf("%s (%s)", cubby_as_text(name).data, cubby_as_text(chat).data)
               : CUBBY_MOVE(name);
}

static cubby_value *age_cell(int64_t at_ms) {
    static const struct {
        int64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    if (at_ms <= 0) {
        return cubby_string("-");
    }
    int64_t seconds = (cubby_epoch_ms() - at_ms) / 1000;
    for (size_t i = 0; i < CUBBY_COUNT(units); i++) {
        if (seconds >= units[i].seconds) {
            return cubby_string_printf("%lld%c ago", (long long)(seconds / units[i].seconds),
                                       units[i].letter);
        }
    }
    return cubby_string("now");
}

static void append_table(cubby_buffer *out, const cubby_value *boxes) {
    CUBBY_AUTO_VALUE cubby_value *cells = cubby_array();
    for (size_t i = 0; i < CUBBY_COUNT(headings); i++) {
        cubby_array_push_take(cells, cubby_string(headings[i]));
    }
    for (size_t i = 0; i < cubby_count(boxes); i++) {
        const cubby_value *box = cubby_at(boxes, i);
        cubby_value *row[CUBBY_COUNT(headings)] = {
            text_cell(box, "id"),
            text_cell(box, "door"),
            text_cell(box, "state"),
            terminal_text_size(cubby_get_int(box, "size_bytes", -1)),
            age_cell(cubby_get_int(box, "used_at_ms", 0)),
            name_cell(box),
            text_cell(box, "last_error"),
            text_cell(box, "label")};
        for (size_t j = 0; j < CUBBY_COUNT(row); j++) {
            cubby_array_push_take(cells, row[j]);
        }
    }
    terminal_table_append(out, cells, "llllllll");
}

/* One reuse key may name a chat of each bot. */
static int add_named(box_command *command, const char *name, cubby_value *boxes,
                     cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_AUTO_VALUE cubby_value *data =
        CUBBY_OBJECT_OF({"name", cubby_string(name)}, {"all", cubby_bool(true)});
    int code =
        client_call(command->client, "find", data, cubby_wait_for(BOX_CALL_MS), &reply, error);
    if (code == CUBBY_NOT_FOUND) {
        CUBBY_AUTO_VALUE cubby_value *fits = box_command_search(command, name);
        for (size_t i = 0; i < cubby_count(fits); i++) {
            cubby_array_push_take(boxes, cubby_value_ref(cubby_get(cubby_at(fits, i), "box")));
        }
        return cubby_count(fits) > 0 ? 0 : code;
    }
    CUBBY_TRY(code);
    const cubby_value *others = cubby_get(reply, "others");
    for (size_t i = 0; i <= cubby_count(others); i++) {
        cubby_value *box = cubby_value_copy(i == 0 ? reply : cubby_at(others, i - 1));
        cubby_object_remove(box, "others");
        cubby_object_remove(box, "instance");
        cubby_array_push_take(boxes, box);
    }
    return 0;
}

static int gather(box_command *command, const ls_options *options, cubby_value **boxes,
                  cubby_error *error) {
    CUBBY_TRY(box_command_connect(command, error));
    if (command->line.argument_count == 0) {
        CUBBY_AUTO_VALUE cubby_value *data = CUBBY_OBJECT_OF({"door", cubby_string(options->door)});
        CUBBY_AUTO_VALUE cubby_value *reply = NULL;
        CUBBY_TRY(
            client_call(command->client, "list", data, cubby_wait_for(BOX_CALL_MS), &reply, error));
        *boxes = cubby_value_ref(cubby_get(reply, "boxes"));
        return 0;
    }
    *boxes = cubby_array();
    for (size_t i = 0; i < command->line.argument_count; i++) {
        CUBBY_TRY(add_named(command, command->line.arguments[i], *boxes, error));
    }
    return 0;
}

static int list(box_command *command, const ls_options *options, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    CUBBY_TRY(gather(command, options, &found, error));
    CUBBY_AUTO_VALUE cubby_value *boxes = box_labels_add(command->settings.state_dir, found);
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_LISTING_BYTES);
    if (options->json) {
        CUBBY_TRY(cubby_json_write_indented(&out, boxes, error));
        cubby_buffer_append_string(&out, "\n");
    } else {
        append_table(&out, boxes);
    }
    CUBBY_TRY(cubby_buffer_check(&out, "the list", error));
    return fd_write_all(STDOUT_FILENO, cubby_buffer_text(&out), cubby_wait_forever(), "the list",
                        error);
}

int box_ls_run(int argc, char **argv) {
    ls_options options = {0};
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb verb = {"cubby box ls [OPTIONS] [BOX...]\n\nLists all boxes, or the ones named.",
                     ls_flags, &options, .max_arguments = SIZE_MAX};
    COMMAND_TRY(box_command_parse(&command, &verb, argc, argv));
    cubby_error error;
    return list(&command, &options, &error) < 0 ? command_fail(&error) : EXIT_DONE;
}
