/* Gathers a file's bytes into blocks, and hashes each that is not all zeros with its number. */
#define OPENSSL_SUPPRESS_DEPRECATED /* SHA256_Update and its kin cannot fail. */
#include "tools/admin/backup/checksum.h"

#include <endian.h>
#include <errno.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define BLOCK_BYTES 4096
#define STEP_BYTES (64 << 10)

struct checksum {
    SHA256_CTX digest;
    off_t block_number;
    char block[BLOCK_BYTES];
};

checksum *checksum_new(void) {
    checksum *sum = calloc(1, sizeof *sum);
    if (sum) {
        SHA256_Init(&sum->digest);
    }
    return sum;
}

void checksum_free(checksum *sum) {
    free(sum);
}

static void number_hash(checksum *sum, off_t number) {
    uint64_t bytes = htole64((uint64_t)number);
    SHA256_Update(&sum->digest, &bytes, sizeof bytes);
}

static void block_flush(checksum *sum) {
    static const char zeros[BLOCK_BYTES];
    if (memcmp(sum->block, zeros, BLOCK_BYTES) != 0) {
        number_hash(sum, sum->block_number);
        SHA256_Update(&sum->digest, sum->block, BLOCK_BYTES);
        memset(sum->block, 0, BLOCK_BYTES);
    }
}

void checksum_begin_file(checksum *sum, const char *path, off_t size) {
    block_flush(sum);
    SHA256_Update(&sum->digest, path, strlen(path) + 1);
    number_hash(sum, size);
}

void checksum_add_bytes(checksum *sum, off_t offset, cubby_text bytes) {
    while (bytes.size > 0) {
        if (offset / BLOCK_BYTES != sum->block_number) {
            block_flush(sum);
            sum->block_number = offset / BLOCK_BYTES;
        }
        size_t start = (size_t)(offset % BLOCK_BYTES), step = MIN(bytes.size, BLOCK_BYTES - start);
        memcpy(sum->block + start, bytes.data, step);
        bytes = (cubby_text){bytes.data + step, bytes.size - step};
        offset += (off_t)step;
    }
}

int checksum_add_file(checksum *sum, const char *path, int fd, off_t size, cubby_error *error) {
    checksum_begin_file(sum, path, size);
    char bytes[STEP_BYTES];
    for (off_t at = 0; at < size;) {
        off_t start = lseek(fd, at, SEEK_DATA);
        at = start >= 0 ? start : errno == ENXIO ? size : at;
        ssize_t got = pread(fd, bytes, sizeof bytes, at);
        if (got <= 0) {
            return got < 0 ? cubby_fail_errno(error, "cannot read a restored file") : 0;
        }
        checksum_add_bytes(sum, at, (cubby_text){bytes, (size_t)got});
        at += got;
    }
    return 0;
}

void checksum_finish(checksum *sum, char hex[CUBBY_SHA256_HEX_SIZE]) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    block_flush(sum);
    SHA256_Final(digest, &sum->digest);
    cubby_hex_encode(hex, digest, sizeof digest);
}
