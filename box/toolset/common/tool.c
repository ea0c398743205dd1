/* What every tool's caller asks about it. */
#include "box/toolset/common/tool.h"

tool_risk tool_risk_of(const tool *tool) {
    return !tool->changes ? TOOL_RISK_LOW : tool->only_files ? TOOL_RISK_MEDIUM : TOOL_RISK_HIGH;
}

bool tool_lost_work(const process_status *status) {
    return status->lost_process || cubby_text_equals(cubby_text_of(status->limit), "disk");
}
