/* The service's defaults. */
#include "box/service/settings.h"

service_settings service_settings_default(void) {
    return (service_settings){
        .engine = engine_settings_default(),
        .listen = "127.0.0.1:5410",
        .max_connections = 256,
        .max_calls = 128,
        .max_reply_bytes = CUBBY_MAX_MESSAGE_BYTES,
        .client_timeout_ms = 30000,
        .drain_ms = 25000,
        .audit_bytes = (int64_t)64 << 20,
        .max_episodes = 128,
    };
}
