/* /healthz, /readyz and /metrics. */
#ifndef BOX_SERVICE_STATUS_ROUTES_H
#define BOX_SERVICE_STATUS_ROUTES_H

#include "box/service/door.h"

extern const door status_routes;

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define METRICS_BUILD_INFO \
    "# TYPE cubby_build_info gauge\ncubby_build_info{version=\"" CUBBY_VERSION "\"} 1\n"

/* Writes each number in `figures` under the prefix. A name that ends in _total is a counter. */
void metrics_write(cubby_buffer *out, const char *prefix, const cubby_value *figures,
                   const char *suffix);

#endif
