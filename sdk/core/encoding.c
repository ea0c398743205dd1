/* Base64 and SHA-256 on OpenSSL; hex and random ids. */
#include <cubby/encoding.h>

/* The EVP digests load OpenSSL's providers first, which costs more than most of our jobs. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

/* A whole number of base64 groups, in bytes and in digits, that fits OpenSSL's int. */
#define PIECE_BYTES ((size_t)12 << 20)

int cubby_base64_encode(cubby_buffer *out, cubby_text bytes) {
    for (size_t at = 0; at < bytes.size; at += PIECE_BYTES) {
        size_t size = bytes.size - at < PIECE_BYTES ? bytes.size - at : PIECE_BYTES;
        unsigned char *room = (unsigned char *)cubby_buffer_extend(out, (size + 2) / 3 * 4);
        if (room == NULL) {
            break;
        }
        EVP_EncodeBlock(room, (const unsigned char *)bytes.data + at, (int)size);
    }
    return out->failure;
}

int cubby_base64_decode(cubby_buffer *out, cubby_text text, cubby_error *error) {
    EVP_ENCODE_CTX *context = EVP_ENCODE_CTX_new();
    if (context == NULL) {
        return cubby_fail_memory(error);
    }
    EVP_DecodeInit(context);
    /* OpenSSL takes a dash for the end of a PEM block, and would drop the rest unreported. */
    bool good = text.size == 0 || memchr(text.data, '-', text.size) == NULL;
    unsigned char piece[4096];
    int size = 0;
    for (size_t at = 0; good && at < text.size; at += sizeof piece) {
        size_t count = text.size - at < sizeof piece ? text.size - at : sizeof piece;
        const unsigned char *digits = (const unsigned char *)text.data + at;
        good = EVP_DecodeUpdate(context, piece, &size, digits, (int)count) >= 0;
        cubby_buffer_append(out, piece, good ? (size_t)size : 0);
    }
    good = good && EVP_DecodeFinal(context, piece, &size) == 1;
    EVP_ENCODE_CTX_free(context);
    if (!good) {
        return cubby_fail(error, CUBBY_INVALID, "the text is not valid base64");
    }
    cubby_buffer_append(out, piece, (size_t)size);
    return cubby_buffer_check(out, "the decoded base64", error);
}

int cubby_value_to_bytes(const cubby_value *value, cubby_value **bytes, cubby_error *error) {
    if (cubby_value_is(value, CUBBY_BYTES)) {
        *bytes = cubby_value_ref(value);
        return 0;
    }
    if (!cubby_value_is(value, CUBBY_STRING)) {
        return cubby_fail(error, CUBBY_INVALID, "expected bytes or base64, got %s",
                          cubby_type_name(cubby_value_type(value)));
    }
    CUBBY_AUTO_BUFFER cubby_buffer decoded = cubby_buffer_init(cubby_as_text(value).size);
    CUBBY_TRY(cubby_base64_decode(&decoded, cubby_as_text(value), error));
    *bytes = cubby_bytes_take(&decoded);
    return cubby_value_failed(*bytes) ? cubby_fail_memory(error) : 0;
}

static const char hex_digits[] = "0123456789abcdef";

void cubby_hex_encode(char *out, const void *bytes, size_t size) {
    for (const unsigned char *byte = bytes; size > 0; size--, byte++) {
        *out++ = hex_digits[*byte >> 4];
        *out++ = hex_digits[*byte & 15];
    }
    *out = '\0';
}

void cubby_sha256_hex(char out[CUBBY_SHA256_HEX_SIZE], cubby_text bytes) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, bytes.data, bytes.size);
    SHA256_Final(digest, &context);
    cubby_hex_encode(out, digest, sizeof digest);
}

void cubby_random_hex(char *out, size_t size) {
    arc4random_buf(out, size);
    for (size_t i = 0; i < size; i++) {
        out[i] = hex_digits[out[i] & 15];
    }
    out[size - 1] = '\0';
}

void cubby_random_uuid(char out[CUBBY_UUID_SIZE]) {
    cubby_random_hex(out, CUBBY_UUID_SIZE);
    out[8] = out[13] = out[18] = out[23] = '-';
    out[14] = '4';
    out[19] = "89ab"[arc4random_uniform(4)];
}
