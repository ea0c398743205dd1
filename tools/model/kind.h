/* What each kind of model provides. A kind puts this struct first in its own. */
#ifndef TOOLS_MODEL_KIND_H
#define TOOLS_MODEL_KIND_H

#include "tools/model/model.h"

struct model {
    int (*stream)(model *self, const model_call *call, model_sink sink, void *user,
                  cubby_error *error);
    void (*close)(model *self);
    void (*prepare)(model *self); /* May be NULL. */
};

#endif
