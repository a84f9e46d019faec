#include "server/status.h"

#include "common/result.h"
#include "common/support.h"
#include "common/terminal.h"

#define STATUS_TEXT(name, ...) {__VA_ARGS__},
const struct status_text status_texts[STATUS_COUNT] = {STATUSES(STATUS_TEXT)};

struct reply *status_refusal(enum status status)
{
    struct reply *reply = reply_new();
    result_put_refusal(reply_text(reply), status_texts[status].code, isolet_text(problem_text()));
    put_text(reply_text(reply), "\n");
    return reply;
}

enum status status_of_failure(isolet_status failure)
{
    problem("%s", isolet_last_error());
    switch (failure) {
    case ISOLET_E_ARGUMENT:
    case ISOLET_E_SAVED:
    case ISOLET_E_MODULE:
        return STATUS_BAD_REQUEST;
    case ISOLET_E_STATE:
    case ISOLET_E_DIVERGED:
        return STATUS_CONFLICT;
    case ISOLET_E_LIMIT:
        return STATUS_TOO_LARGE;
    case ISOLET_E_NOMEM:
        return STATUS_OVERLOADED;
    default:
        complain("%s", problem_text());
        return STATUS_HOST_FAILURE;
    }
}
