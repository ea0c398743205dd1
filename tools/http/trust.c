/* One OpenSSL store, which stays until the process ends. */
#include "tools/http/trust.h"

#include <cubby/cleanup.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

static int load(X509_STORE **loaded, cubby_error *error) {
    const char *file = getenv("SSL_CERT_FILE");
    X509_STORE *store = X509_STORE_new();
    if (!store) {
        return cubby_fail_memory(error);
    }
    if (file && *file && !X509_STORE_load_file(store, file)) {
        X509_STORE_free(store);
        ERR_clear_error();
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "cannot read a certificate from %s, which SSL_CERT_FILE names", file);
    }
    X509_STORE_set_default_paths(store);
    /* As in curl, an authority in the file need not be a root. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    *loaded = store;
    return 0;
}

static CURLcode use_store(CURL *easy, void *context, void *store) {
    (void)easy;
    return SSL_CTX_set1_verify_cert_store(context, store) ? CURLE_OK : CURLE_SSL_CACERT_BADFILE;
}

int trust_set(CURL *easy, cubby_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static X509_STORE *store;
    CUBBY_LOCK(&lock);
    CUBBY_TRY(store ? 0 : load(&store, error));
    libcurl.easy_setopt(easy, CURLOPT_CAINFO, NULL);
    libcurl.easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, use_store);
    libcurl.easy_setopt(easy, CURLOPT_SSL_CTX_DATA, store);
    return 0;
}
