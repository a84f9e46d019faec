/* Arguments, the environment, randomness and exit. */
#include "wasi/calls.h"

static size_t count_strings(isolet_bytes strings)
{
    size_t count = 0;
    for (size_t i = 0; i < strings.size; i++)
        count += strings.data[i] == '\0';
    return count;
}

static enum guest_error put_sizes(struct isolate *isolate, isolet_bytes strings, uint32_t count,
                                  uint32_t size)
{
    CHECK(guest_put_u32(isolate, count, count_strings(strings)));
    return guest_put_u32(isolate, size, strings.size);
}

static enum guest_error put_strings(struct isolate *isolate, isolet_bytes strings, uint32_t table,
                                    uint32_t text)
{
    if (strings.size == 0)
        return GUEST_OK;
    char *slot = isolate_span(isolate, table, count_strings(strings) * sizeof text);
    if (!slot)
        return GUEST_EFAULT;
    CHECK(guest_put(isolate, text, strings.data, strings.size));
    for (uint32_t i = 0, start = text; i < strings.size; i++) {
        if (strings.data[i] != '\0')
            continue;
        memcpy(slot, &start, sizeof start);
        slot += sizeof start;
        start = text + i + 1;
    }
    return GUEST_OK;
}

WASI_CALL(args_get)
{
    return put_strings(isolate, isolate->wasi->setup.args, U32(0), U32(1));
}

WASI_CALL(args_sizes_get)
{
    return put_sizes(isolate, isolate->wasi->setup.args, U32(0), U32(1));
}

WASI_CALL(environ_get)
{
    return put_strings(isolate, isolate->wasi->setup.env, U32(0), U32(1));
}

WASI_CALL(environ_sizes_get)
{
    return put_sizes(isolate, isolate->wasi->setup.env, U32(0), U32(1));
}

WASI_CALL(proc_exit)
{
    isolate->wasi->setup.host->exit(isolate, U32(0));
    isolate_abort(isolate);
    return GUEST_OK;
}

WASI_CALL(proc_raise)
{
    (void)isolate;
    (void)arguments;
    return GUEST_ENOSYS;
}

/* It cannot give fewer bytes than were asked for, so it refuses too many, as getentropy does. */
WASI_CALL(random_get)
{
    if (U32(1) == 0)
        return GUEST_OK;
    void *room = isolate_span(isolate, U32(0), U32(1));
    if (!room)
        return GUEST_EFAULT;
    if (U32(1) > TRANSFER_MAX)
        return GUEST_EIO;
    isolate->wasi->setup.host->random(isolate, room, U32(1));
    return GUEST_OK;
}

WASI_CALL(yield)
{
    (void)isolate;
    (void)arguments;
    return GUEST_OK;
}

static const struct import calls[] = {
    {"args_get", "ii:i", args_get, false},       {"args_sizes_get", "ii:i", args_sizes_get, false},
    {"environ_get", "ii:i", environ_get, false}, {"environ_sizes_get", "ii:i", environ_sizes_get, false},
    {"proc_exit", "i:", proc_exit, false},       {"proc_raise", "i:i", proc_raise, false},
    {"random_get", "ii:i", random_get, false},   {"sched_yield", ":i", yield, false},
};

const struct call_table wasi_process_calls = {calls, COUNT_OF(calls)};
