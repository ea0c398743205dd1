/* Byte order marks, and running iconv. */
#include "box/init/files/charset.h"

#include "box/init/files/program.h"
#include "sdk/core/file.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

/* Given a name, iconv maps the file; given none, it reads all of it into memory. */
#define ICONV "exec iconv -f \"$1\" -t \"$2\" /dev/stdin 2>/dev/null"
#define NOT_INSTALLED 127

charset charset_of(cubby_text head, charset stated) {
    static const struct {
        cubby_text mark;
        const char *name;
    } marks[] = {
        {{CHARSET_UTF8_MARK, 3}, NULL},    {{"\xFF\xFE\0\0", 4}, "UTF-32LE"},
        {{"\0\0\xFE\xFF", 4}, "UTF-32BE"}, {{"\xFF\xFE", 2}, "UTF-16LE"},
        {{"\xFE\xFF", 2}, "UTF-16BE"},     {{"\x84\x31\x95\x33", 4}, "GB18030"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(marks); i++) {
        cubby_text mark = marks[i].mark;
        if (head.size >= mark.size && memcmp(head.data, mark.data, mark.size) == 0) {
            return (charset){marks[i].name, true, true};
        }
    }
    return stated;
}

void conversion_clear(conversion *conversion) {
    cubby_fd_clear(&conversion->fd);
    if (conversion->pid > 0) {
        kill(conversion->pid, SIGKILL);
        program_wait(conversion->pid);
    }
    *conversion = CONVERSION_NONE;
}

static int start(conversion *conversion, const char *from, const char *to, int file_fd,
                 cubby_error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return cubby_fail_errno(error, "cannot run iconv");
    }
    conversion->fd = ends[0];
    conversion->pid = program_start(ICONV, from, to, (int[]){file_fd, ends[1], ends[1]});
    close(ends[1]);
    return 0;
}

/* Gives 1 if iconv refused. */
static int finish(conversion *conversion, cubby_error *error) {
    int status = program_wait(conversion->pid);
    conversion->pid = -1;
    if (status < 0 || status == NOT_INSTALLED) {
        return cubby_fail(error, CUBBY_SYSTEM,
                          "text that is not UTF-8 needs the iconv program, which %s",
                          status < 0 ? "could not run to its end" : "this box does not have");
    }
    return status != 0;
}

static int convert(const char *from, const char *to, cubby_text input, cubby_buffer *out,
                   cubby_error *error) {
    CUBBY_CLEANUP(conversion_clear) conversion conversion = CONVERSION_NONE;
    CUBBY_AUTO_CLOSE int fd = memfd_create("text", MFD_CLOEXEC);
    CUBBY_TRY(fd_write_all(fd, input, cubby_wait_forever(), "the text", error));
    CUBBY_TRY(start(&conversion, from, to, fd, error));
    CUBBY_TRY(fd_read_all(conversion.fd, out, cubby_wait_forever(), "the converted text", error));
    return finish(&conversion, error);
}

int charset_named(const char *name, charset *stated, cubby_error *error) {
    bool signed_utf8 = strcasecmp(name, "utf-8-sig") == 0;
    bool utf8 =
        !*name || signed_utf8 || strcasecmp(name, "utf-8") == 0 || strcasecmp(name, "utf8") == 0;
    *stated = (charset){utf8 ? NULL : name, signed_utf8, *name != '\0'};
    CUBBY_AUTO_BUFFER cubby_buffer nothing = cubby_buffer_init(16);
    /* After a slash, iconv takes orders to drop or replace characters. */
    int refused = utf8                ? 0
                  : strchr(name, '/') ? 1
                                      : convert(name, "UTF-8", cubby_text_of(""), &nothing, error);
    return refused <= 0
               ? refused
               : cubby_fail(error, CUBBY_INVALID,
                            "there is no charset \"%.64s\"; `iconv -l` lists the names", name);
}

static int refuse_bytes(int refused, charset charset, cubby_error *error) {
    return refused <= 0 ? refused
                        : cubby_fail(error, CUBBY_INVALID, "it is not valid %s%s", charset.name,
                                     charset.marked ? ", though it has that byte order mark" : "");
}

int conversion_start(conversion *conversion, charset charset, int file_fd, cubby_error *error) {
    return start(conversion, charset.name, "UTF-8", file_fd, error);
}

int conversion_finish(conversion *conversion, charset charset, cubby_error *error) {
    return refuse_bytes(finish(conversion, error), charset, error);
}

static int copy(cubby_text text, cubby_buffer *out, cubby_error *error) {
    cubby_buffer_append_text(out, text);
    return cubby_buffer_check(out, "the text", error);
}

int charset_decode(charset charset, cubby_text bytes, cubby_buffer *text, cubby_error *error) {
    return charset.name
               ? refuse_bytes(convert(charset.name, "UTF-8", bytes, text, error), charset, error)
               : copy(bytes, text, error);
}

int charset_encode(charset charset, cubby_text text, cubby_buffer *bytes, cubby_error *error) {
    int refused = charset.name ? convert("UTF-8", charset.name, text, bytes, error)
                               : copy(text, bytes, error);
    return refused <= 0
               ? refused
               : cubby_fail(error, CUBBY_INVALID,
                            "the new text has a character that %s does not have", charset.name);
}

bool text_is_ascii(cubby_text text) {
    unsigned char bits = 0;
    for (size_t i = 0; i < text.size; i++) {
        bits |= (unsigned char)text.data[i];
    }
    return bits < 0x80;
}
