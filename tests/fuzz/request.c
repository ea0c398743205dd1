/* The first request of a connection, which is read before any token is checked, and its Range. */
#include "box/doors/langsmith/range.h"
#include "sdk/net/listener.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>

static void range_check(const char *header, int64_t size) {
    int64_t start = 0, end = size;
    int status = range_parse(header, size, &start, &end);
    FUZZ_REQUIRE(status != 206 || (start >= 0 && start < end && end <= size));
    FUZZ_REQUIRE(status != 200 || (start == 0 && end == size));
}

void fuzz_request(cubby_text input) {
    int ends[2];
    FUZZ_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    CUBBY_AUTO_CLOSE int ours = ends[0];
    FUZZ_REQUIRE(send(ends[1], input.data, input.size, MSG_DONTWAIT) >= 0);
    cubby_fd_clear(&ends[1]);

    CUBBY_AUTO_VALUE cubby_value *peeked = NULL;
    CUBBY_AUTO_VALUE cubby_value *taken = NULL;
    cubby_error error;
    if (!fuzz_succeeded(request_peek(ours, cubby_wait_forever(), &peeked, &error), &error)) {
        return;
    }
    FUZZ_REQUIRE(request_read(ours, cubby_wait_forever(), &taken, NULL) == 0);
    FUZZ_REQUIRE(cubby_value_equals(peeked, taken));
    const int64_t sizes[] = {0, 1, 1000, INT64_MAX};
    for (size_t i = 0; i < CUBBY_COUNT(sizes); i++) {
        range_check(cubby_get_string(cubby_get(taken, "headers"), "range", NULL), sizes[i]);
    }
}
