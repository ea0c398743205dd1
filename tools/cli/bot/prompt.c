/* Input is read a byte at a time, so that what follows an answer stays where it is. */
#include "tools/cli/bot/prompt.h"

#include "system/signals.h"

#include <poll.h>
#include <stdio.h>
#include <strings.h>
#include <termios.h>

#define MAX_LINE_BYTES 16384

static int read_line(cubby_buffer *line, cubby_wait wait, cubby_error *error) {
    for (;;) {
        char byte = 0;
        CUBBY_TRY(cubby_wait_fd(wait, STDIN_FILENO, POLLIN, "the question", error));
        ssize_t size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1));
        if (size <= 0 && line->size == 0) {
            return cubby_fail(error, CUBBY_CANCELLED, "the input ended before the last answer");
        }
        if (size <= 0 || byte == '\n') {
            return 0;
        }
        cubby_buffer_append(line, &byte, 1);
        CUBBY_TRY(cubby_buffer_check(line, "an answer", error));
    }
}

/* Echo goes off before the question shows, and comes back after Ctrl-C too. */
static int show_and_read(const char *question, bool secret, cubby_buffer *line,
                         cubby_error *error) {
    struct termios before;
    bool is_terminal = tcgetattr(STDIN_FILENO, &before) == 0, hides = is_terminal && secret;
    AUTO_INTERRUPT cubby_wait wait = interrupt_catch(SIGNALS_END | SIGNALS_ONCE);
    if (hides) {
        struct termios hidden = before;
        hidden.c_lflag &= ~(tcflag_t)ECHO;
        tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
    }
    (void)fputs(question, stdout);
    (void)fflush(stdout);
    int code = read_line(line, wait, error);
    if (hides) {
        tcsetattr(STDIN_FILENO, TCSANOW, &before);
    }
    if (hides || !is_terminal || code < 0) {
        putchar('\n');
    }
    (void)fflush(stdout);
    return code;
}

int prompt_ask(const char *question, bool secret, cubby_value **answer, cubby_error *error) {
    const char *earlier = cubby_as_string(*answer, "");
    CUBBY_AUTO_VALUE cubby_value *shown =
        earlier[0] ? cubby_string_printf("%s [%s]: ", question, secret ? "as before" : earlier)
                   : cubby_string_printf("%s: ", question);
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(MAX_LINE_BYTES);
    CUBBY_TRY(show_and_read(cubby_as_string(shown, ""), secret, &line, error));
    cubby_text text = cubby_text_trim(cubby_text_skip_bom(cubby_buffer_text(&line)));
    if (text.size > 1 && (text.data[0] == '"' || text.data[0] == '\'') &&
        text.data[text.size - 1] == text.data[0]) {
        text = (cubby_text){text.data + 1, text.size - 2};
    }
    if (text.size > 0 || !*answer) {
        cubby_value_free(*answer);
        *answer = cubby_string_text(text);
    }
    return 0;
}

bool prompt_agree(const char *question, bool usual) {
    CUBBY_AUTO_VALUE cubby_value *whole =
        cubby_string_printf("%s (%s)", question, usual ? "Y/n" : "y/N");
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    cubby_error error;
    if (prompt_ask(cubby_as_string(whole, ""), false, &answer, &error) < 0) {
        return false;
    }
    const char *word = cubby_as_string(answer, "no");
    return word[0] ? strcasecmp(word, "y") == 0 || strcasecmp(word, "yes") == 0 : usual;
}
