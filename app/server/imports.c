/* The bounds on an import. A service must take whatever it has exported, so the operator's limits bound the
 * body, and --max-body only bounds the members beside the state. A body of that size could use up the
 * service's memory, so its cost is estimated from its head, and again as each piece arrives. */
#include "server/imports.h"

#include "common/support.h"
#include "server/config.h"
#include "server/job.h"
#include "server/memory.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Size ---- */

/* Each of the two lists of tools came in one body, and an export may escape every byte of them as six.
 * The answers get one body more, and the limits and the names of the members a mebibyte. */
uint64_t import_body_max(const isolet_limits *limits)
{
    size_t beside_state = buffer_bound(config.body_max, 2 * 6 + 1, MIB);
    return buffer_bound(isolet_dump_max(limits) / 3 + 1, 4, beside_state);
}

/* Without this, an import could bring in tools that are too large to be imported again. */
static bool members_fit(yyjson_val *body)
{
    yyjson_obj_iter members = yyjson_obj_iter_with(body);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));) {
        size_t size = 0;
        if (!yyjson_equals_str(key, "state"))
            free(must(yyjson_val_write(yyjson_obj_iter_get_val(key), 0, &size)));
        if (size > config.body_max)
            return problem("%.100s is larger than the limit of %" PRIu64 " bytes", yyjson_get_str(key),
                           config.body_max);
    }
    return true;
}

enum status action_bounded_import_session(struct work *work, yyjson_val *body)
{
    return members_fit(body) ? action_import_session(work, body) : STATUS_TOO_LARGE;
}

enum status action_bounded_import_run(struct work *work, yyjson_val *body)
{
    return members_fit(body) ? action_import_run(work, body) : STATUS_TOO_LARGE;
}

/* ---- Memory ---- */

/* A node of the parser's tree, and a level of the writer's stack in members_fit. */
enum { VALUE_COST = 2 * sizeof(yyjson_val) };

/* At the peak there are the parser's copy of the body, the state that is decoded from that, and the session's
 * copy of the state. The last two each take three quarters of the body. */
static uint64_t memory_needed(const struct request *request)
{
    uint64_t arrived = evbuffer_get_length(request->body);
    uint64_t size = request->announced > arrived ? request->announced : arrived;
    return buffer_bound(size / 2 + 1, 5, request->separators * VALUE_COST);
}

uint64_t import_memory_to_come(const struct request *request)
{
    return memory_needed(request) - evbuffer_get_length(request->body);
}

enum status import_check_memory(const struct request *request)
{
    uint64_t needed = memory_needed(request);
    bool can_ever_fit = needed <= config.memory_max;
    if (can_ever_fit && memory_has_room(import_memory_to_come(request) + jobs_promised()))
        return STATUS_OK;
    problem("reading this import takes at least %" PRIu64 " MiB, which is more than %sthe service's "
            "--total-memory of %" PRIu64 " MiB",
            (needed - 1) / MIB + 1, can_ever_fit ? "is free of " : "", config.memory_max / MIB);
    return can_ever_fit ? STATUS_OVERLOADED : STATUS_TOO_LARGE;
}
