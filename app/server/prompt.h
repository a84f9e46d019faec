/* What a model is told of the sandbox and its tools, for callers that are not the Python SDK. */
#pragma once

#include "server/work.h"

work_action action_prompt;
