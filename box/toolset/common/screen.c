/* Follows the cursor through the latest text. Writing ends a line at the cursor, so that a short
 * frame keeps nothing of a longer one. */
#include "box/toolset/common/screen.h"

#include <string.h>
#include <sys/param.h>

#define ESCAPE '\033'
#define MAX_NUMBER 1000

screen screen_init(void) {
    return (screen){.text = cubby_buffer_init(4 * SCREEN_REACH_BYTES)};
}

static size_t line_start(const screen *self, size_t at) {
    const char *text = cubby_buffer_text(&self->text).data, *found = memrchr(text, '\n', at);
    return found ? (size_t)(found + 1 - text) : 0;
}

static size_t line_end(const screen *self) {
    const char *text = cubby_buffer_text(&self->text).data;
    const char *found = memchr(text + self->cursor, '\n', self->text.size - self->cursor);
    return found ? (size_t)(found - text) : self->text.size;
}

static void write_text(screen *self, cubby_text bytes) {
    size_t end = line_end(self), below = self->text.size - end;
    if (below == 0) {
        cubby_buffer_truncate(&self->text, self->cursor);
    }
    if (cubby_buffer_append_text(&self->text, bytes) < 0) {
        return;
    }
    if (below > 0) {
        memmove(self->text.data + self->cursor + bytes.size, self->text.data + end, below);
        memcpy(self->text.data + self->cursor, bytes.data, bytes.size);
        cubby_buffer_truncate(&self->text, self->cursor + bytes.size + below);
    }
    self->cursor += bytes.size;
}

static void next_line(screen *self) {
    self->cursor = line_end(self);
    if (self->cursor < self->text.size) {
        self->cursor++;
    } else {
        write_text(self, cubby_text_of(self->after_cr ? "\r\n" : "\n"));
    }
    self->cr_ends_lines = self->had_cr = false;
}

static void step_back(screen *self) {
    while (self->cursor > 0 && self->text.data[self->cursor - 1] != '\n' &&
           (self->text.data[--self->cursor] & 0xC0) == 0x80) {
    }
}

/* A table from an old Mac ends its rows with CR. Unlike a frame, its header has no digit before
 * its first comma or semicolon, or none at all if it has tabs. */
static bool is_table_header(const screen *self) {
    bool has_tabs = false;
    for (size_t at = line_start(self, self->cursor); at < self->cursor; at++) {
        char byte = self->text.data[at];
        bool parts = at + 1 < self->cursor && self->text.data[at + 1] != ' ';
        if (byte >= '0' && byte <= '9') {
            return false;
        }
        if (parts && (byte == ',' || byte == ';')) {
            return true;
        }
        has_tabs |= parts && byte == '\t';
    }
    return has_tabs;
}

/* Waits for the byte after a CR, since CRLF redraws nothing. Nor does a line's only CR: awk, sed
 * and paste leave the CR of a Windows file in the middle of the lines that they print. */
static void carriage_return(screen *self, char next) {
    self->after_cr = false;
    if (self->cr_ends_lines || is_table_header(self)) {
        next_line(self);
        self->cr_ends_lines = true;
        return;
    }
    size_t start = line_start(self, self->cursor);
    if (self->had_cr || next == ESCAPE || self->cursor == start || self->cursor < self->text.size) {
        self->cursor = start;
    } else {
        write_text(self, cubby_text_of("\r"));
    }
    self->had_cr = true;
}

static void control(screen *self, char command) {
    for (size_t i = 0; i < MAX(self->number, 1); i++) {
        if (command == 'A' || command == 'F') {
            self->cursor = line_start(self, MAX(line_start(self, self->cursor), 1) - 1);
        } else if ((command == 'B' || command == 'E') && line_end(self) < self->text.size) {
            next_line(self);
        } else if (command == 'D') {
            step_back(self);
        }
    }
    if ((command == 'G' && self->number <= 1) || (command == 'K' && self->number > 0)) {
        self->cursor = line_start(self, self->cursor);
    }
    if (command == 'K') {
        write_text(self, cubby_text_of(""));
    } else if (command == 'J' && self->number == 0) {
        cubby_buffer_truncate(&self->text, self->cursor);
    }
}

static void follow_sequence(screen *self, char byte) {
    if (self->state == SCREEN_TITLE) {
        self->state = byte == ESCAPE ? SCREEN_ESCAPE : byte == '\a' ? SCREEN_TEXT : SCREEN_TITLE;
    } else if (self->state == SCREEN_ESCAPE) {
        self->number = 0;
        self->state = byte == '['                  ? SCREEN_CONTROL
                      : byte == ']'                ? SCREEN_TITLE
                      : byte >= ' ' && byte <= '/' ? SCREEN_ESCAPE
                                                   : SCREEN_TEXT;
    } else if (byte >= '0' && byte <= '9') {
        self->number = MIN(10 * self->number + (size_t)(byte - '0'), MAX_NUMBER);
    } else if (byte < ' ' || byte > '?') {
        self->state = SCREEN_TEXT;
        control(self, byte);
    }
}

/* Below the last line's start, whole lines can be written at once. */
static size_t plain_size(const screen *self, const char *bytes, size_t size) {
    bool line_by_line = self->cursor < self->text.size || self->cr_ends_lines || self->had_cr;
    size_t count = 0;
    while (count < size && bytes[count] != '\r' && bytes[count] != '\b' && bytes[count] != ESCAPE &&
           !(line_by_line && bytes[count] == '\n')) {
        count++;
    }
    return count;
}

void screen_add(screen *self, cubby_text bytes) {
    for (size_t at = 0; at < bytes.size; at++) {
        char byte = bytes.data[at];
        if (byte == '\n') {
            next_line(self);
            self->after_cr = false;
            self->state = SCREEN_TEXT;
            continue;
        }
        if (self->after_cr && byte != '\r') {
            carriage_return(self, byte);
        }
        if (self->state != SCREEN_TEXT) {
            follow_sequence(self, byte);
        } else if (byte == '\r') {
            self->after_cr = true;
        } else if (byte == '\b') {
            step_back(self);
        } else if (byte == ESCAPE) {
            self->state = SCREEN_ESCAPE;
        } else {
            size_t size = plain_size(self, bytes.data + at, bytes.size - at);
            write_text(self, (cubby_text){bytes.data + at, size});
            at += size - 1;
        }
    }
}

cubby_text screen_settled(const screen *self, bool ending) {
    cubby_text text = cubby_buffer_text(&self->text);
    bool is_full = text.size > 2 * SCREEN_REACH_BYTES;
    return (cubby_text){text.data, ending    ? text.size
                                   : is_full ? text.size - SCREEN_REACH_BYTES
                                             : 0};
}

void screen_drop(screen *self, size_t size) {
    cubby_buffer_consume(&self->text, size);
    self->cursor = self->cursor >= size ? self->cursor - size : self->text.size;
}
