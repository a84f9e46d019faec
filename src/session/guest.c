#include "session/guest.h"

#include "base/error.h"
#include "session/spine.h"
#include "session/turn.h"

#include <stdlib.h>

enum { STATUS_MAX = 1 << 20, SETUP_FILES_MAX = 256 << 20 };

static const char no_room[] = "it had no memory left";

static struct isolate *isolate_of(const struct guest *guest)
{
    return &guest->instance->isolate;
}

static void call_export(struct guest *guest, enum guest_export export, uint32_t a, uint32_t b)
{
    guest->state = GUEST_RUNNING;
    guest->calling = export;
    instance_call(guest->instance, export, a, b);
}

static void give_up(struct guest *guest, const char *fault)
{
    guest->state = GUEST_FAILED;
    guest->fault = fault;
}

static isolet_status open_files(struct guest *guest, isolet_bytes saved, uint64_t limit)
{
    const struct wasi_setup setup = {.host = &spine_wasi_host, .archive = guest->pool->archive};
    struct wasi **wasi = &isolate_of(guest)->wasi;
    wasi_free(*wasi);
    *wasi = NULL;
    return saved.size ? wasi_load(&setup, saved, limit, wasi) : wasi_new(&setup, wasi);
}

isolet_status guest_new(struct pool *pool, enum slot_content content, isolet_bytes pages, isolet_bytes files,
                        const isolet_limits *limits, struct guest **out)
{
    struct guest *guest = calloc(1, sizeof *guest);
    if (!guest)
        return fail_nomem();
    guest->pool = pool;
    guest->tools = pages.size ? NULL : tools_retain(NULL);
    guest->limits = *limits;
    guest->request = guest->reply = guest->final_value = BUFFER(SIZE_MAX);
    call_table_init(&guest->table, 0);
    isolet_status status = pool_acquire(pool, content, pages, limits->memory, &guest->instance);
    if (status == ISOLET_OK) {
        isolate_of(guest)->owner = guest;
        status = open_files(guest, files, limits->files);
    }
    if (status == ISOLET_OK && content == SLOT_BLANK)
        status = wasi_begin_turn(isolate_of(guest)->wasi, SETUP_FILES_MAX, NULL, 0, 0);
    if (status != ISOLET_OK) {
        guest_free(guest);
        return status;
    }
    if (content == SLOT_BLANK)
        call_export(guest, EXPORT_INITIALIZE, 0, 0);
    *out = guest;
    return ISOLET_OK;
}

isolet_status guest_free(struct guest *guest)
{
    if (!guest)
        return ISOLET_OK;
    isolet_status status = ISOLET_OK;
    if (guest->instance) {
        wasi_free(isolate_of(guest)->wasi);
        isolate_of(guest)->wasi = NULL;
        status = pool_release(guest->pool, guest->instance);
    }
    guest_end_turn(guest);
    buffer_clear(&guest->request);
    tools_release(guest->tools);
    free(guest);
    return status;
}

void guest_end_turn(struct guest *guest)
{
    guest->state = GUEST_IDLE;
    guest->run = NULL;
    guest->untaken = 0;
    guest->random_blocks = guest->digested = 0;
    memset(guest->digests, 0, sizeof guest->digests);
    call_table_clear(&guest->table);
    buffer_clear(&guest->reply);
    buffer_clear(&guest->final_value);
}

static isolet_status send_request(struct guest *guest, enum guest_export entry)
{
    TRY(buffer_check(&guest->request, "the request"));
    slot_unpark(&guest->instance->slot);
    guest->entry = entry;
    if (guest->request.size < GUEST_MEMORY_MAX)
        call_export(guest, EXPORT_ALLOC, (uint32_t)guest->request.size, 0);
    else
        give_up(guest, no_room);
    return ISOLET_OK;
}

static isolet_status begin(struct guest *guest, const struct turn *turn, isolet_tools *tools,
                           enum guest_role role)
{
    if (tools || !guest->tools) {
        isolet_tools *last = guest->tools;
        guest->tools = tools_retain(tools);
        tools_release(last);
    }
    guest->limits = turn->limits;
    guest->instance->slot.limit = turn->limits.memory;
    guest->instance->slot.was_refused = false;
    TRY(wasi_begin_turn(isolate_of(guest)->wasi, turn->limits.files, (const isolet_file *)turn->files.data,
                        turn->files.size / sizeof(isolet_file), guest->clock.now.real));
    turn_put_request(&guest->request, turn, tools, role != GUEST_PROGRAM);
    return send_request(guest, role == GUEST_PREFIX_SCOUT ? EXPORT_PREFIX_BEGIN : EXPORT_EXECUTE);
}

isolet_status guest_begin(struct guest *guest, const struct record *turn, isolet_tools *tools,
                          const isolet_limits *ceiling, enum guest_role role)
{
    if (turn->turn.seed.size != sizeof guest->seed)
        return fail(ISOLET_E_SAVED, "a saved turn has no seed");
    memcpy(&guest->seed, turn->turn.seed.data, sizeof guest->seed);
    clock_apply(&guest->clock, turn);
    struct turn decoded;
    isolet_status status = turn_decode(turn->turn.body, ceiling, &decoded);
    if (role == GUEST_PREFIX_SCOUT)
        decoded.source.size = 0;
    if (status == ISOLET_OK)
        status = begin(guest, &decoded, tools, role);
    buffer_clear(&decoded.files);
    return status;
}

isolet_status guest_feed(struct guest *guest, isolet_bytes chunk)
{
    buffer_put_bytes(&guest->request, chunk);
    return send_request(guest, EXPORT_PREFIX_FEED);
}

static void write_request(struct guest *guest, uint32_t pointer)
{
    uint32_t size = (uint32_t)guest->request.size;
    void *room = pointer ? isolate_span(isolate_of(guest), pointer, size) : NULL;
    if (!room) {
        give_up(guest, pointer ? "it gave an address outside its memory" : no_room);
        return;
    }
    memcpy(room, guest->request.data, size);
    buffer_clear(&guest->request);
    guest->request_at = pointer;
    call_export(guest, guest->entry, pointer, size);
}

/* Releases what is left of the request and the reply, one call at a time. */
static void tidy(struct guest *guest)
{
    uint32_t *pointer = guest->request_at ? &guest->request_at : &guest->reply_at;
    if (*pointer && !guest->is_single)
        call_export(guest, EXPORT_RELEASE, *pointer, 0);
    else
        guest->state = guest->entry == EXPORT_EXECUTE ? GUEST_FINISHED : GUEST_HUNGRY;
    *pointer = 0;
}

static isolet_status read_reply(struct guest *guest, uint64_t packed)
{
    uint64_t size = packed >> 32;
    const char *reply = isolate_span(isolate_of(guest), (uint32_t)packed, size);
    if (packed == 0)
        give_up(guest, no_room);
    else if (!reply)
        give_up(guest, "its reply is outside its memory");
    else if (size > guest->limits.message + STATUS_MAX)
        give_up(guest, "its reply is past the message limit");
    if (guest->state == GUEST_FAILED)
        return ISOLET_OK;
    guest->reply_at = (uint32_t)packed;
    buffer_put(&guest->reply, reply, size);
    tidy(guest);
    return buffer_check(&guest->reply, "the reply");
}

static isolet_status after_return(struct guest *guest)
{
    const wasmtime_val_t *result = &isolate_of(guest)->result;
    if (result->kind != (guest->calling == EXPORT_EXECUTE ? WASMTIME_I64 : WASMTIME_I32)) {
        give_up(guest, "one of its exports has the wrong type");
    } else if (guest->calling == EXPORT_EXECUTE) {
        return read_reply(guest, (uint64_t)result->of.i64);
    } else if (guest->calling == EXPORT_ALLOC) {
        write_request(guest, (uint32_t)result->of.i32);
    } else if (guest->calling == EXPORT_INITIALIZE) {
        call_export(guest, EXPORT_INIT, 0, 0);
    } else if (guest->calling != EXPORT_RELEASE && result->of.i32 != 0) {
        give_up(guest, guest->calling == EXPORT_INIT ? "Python did not start" : "it takes no more source");
    } else if (guest->calling == EXPORT_INIT) {
        guest->state = GUEST_IDLE;
        return open_files(guest, LITERAL(""), 0);
    } else {
        tidy(guest);
    }
    return ISOLET_OK;
}

isolet_status guest_run(struct guest *guest, isolet_run *run, struct meter *meter)
{
    while (guest->state == GUEST_RUNNING) {
        enum isolate_state state = run_poll(run, isolate_of(guest), meter);
        if (state == ISOLATE_INTERRUPTED)
            break;
        if (state == ISOLATE_RETURNED)
            TRY(after_return(guest));
        else
            guest->state = state == ISOLATE_BLOCKED ? GUEST_BLOCKED : GUEST_FAILED;
    }
    bool is_starved = guest->instance->slot.is_starved || wasi_is_starved(isolate_of(guest)->wasi);
    return guest->failure || is_starved ? fail_nomem() : ISOLET_OK;
}

bool guest_is_booting(const struct guest *guest)
{
    return guest->state == GUEST_RUNNING &&
           (guest->calling == EXPORT_INITIALIZE || guest->calling == EXPORT_INIT);
}

bool guest_lacks_memory(const struct guest *guest)
{
    return guest->fault == no_room || guest->instance->slot.was_refused;
}

uint64_t guest_digest(const struct guest *guest)
{
    return checksum_of((isolet_bytes){(const char *)guest->digests, sizeof guest->digests}, 0);
}
