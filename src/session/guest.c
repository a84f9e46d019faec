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
    guest->exchange.calling = export;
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
    guest->exchange.request = BUFFER(GUEST_MEMORY_MAX - 1);
    isolet_status status = pool_acquire(pool, content, pages, limits->memory, &guest->instance);
    if (status == ISOLET_OK) {
        spine_init(&guest->spine, isolate_of(guest), limits, content == SLOT_BLANK);
        if (pages.size)
            spine_forget_tools(&guest->spine);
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
    buffer_clear(&guest->exchange.request);
    spine_forget_tools(&guest->spine);
    free(guest);
    return status;
}

void guest_end_turn(struct guest *guest)
{
    guest->state = GUEST_IDLE;
    buffer_clear(&guest->exchange.reply);
    spine_end_turn(&guest->spine);
}

/* ---- Sending a request ---- */

static isolet_status send_request(struct guest *guest, enum guest_export entry)
{
    if (guest->exchange.request.status == ISOLET_E_NOMEM)
        return fail_nomem();
    slot_unpark(&guest->instance->slot);
    guest->exchange.entry = entry;
    if (guest->exchange.request.status)
        give_up(guest, no_room);
    else
        call_export(guest, EXPORT_ALLOC, (uint32_t)guest->exchange.request.size, 0);
    return ISOLET_OK;
}

static isolet_status begin(struct guest *guest, const struct turn *turn, isolet_tools *tools,
                           enum guest_role role)
{
    guest->instance->slot.limit = turn->limits.memory;
    guest->instance->slot.was_refused = false;
    TRY(wasi_begin_turn(isolate_of(guest)->wasi, turn->limits.files, (const isolet_file *)turn->files.data,
                        turn->files.size / sizeof(isolet_file), guest->spine.clock.now.real));
    turn_put_request(&guest->exchange.request, turn, tools, role != GUEST_PROGRAM);
    return send_request(guest, role == GUEST_PREFIX_SCOUT ? EXPORT_PREFIX_BEGIN : EXPORT_EXECUTE);
}

isolet_status guest_begin(struct guest *guest, const struct record *turn, isolet_tools *tools,
                          const isolet_limits *ceiling, enum guest_role role)
{
    if (turn->turn.seed.size != sizeof(struct sha256))
        return fail(ISOLET_E_SAVED, "a saved turn has no seed");
    struct turn decoded;
    isolet_status status = turn_decode(turn->turn.body, ceiling, &decoded);
    if (role == GUEST_PREFIX_SCOUT)
        decoded.source.size = 0;
    if (status == ISOLET_OK) {
        spine_begin_turn(&guest->spine, turn, &decoded.limits, tools);
        status = begin(guest, &decoded, tools, role);
    }
    buffer_clear(&decoded.files);
    return status;
}

isolet_status guest_feed(struct guest *guest, isolet_bytes chunk)
{
    buffer_put_bytes(&guest->exchange.request, chunk);
    return send_request(guest, EXPORT_PREFIX_FEED);
}

/* ---- Running it ---- */

void guest_go_live(struct guest *guest, isolet_run *run, struct buffer *journal, struct time_source time,
                   bool is_last_turn)
{
    guest->exchange.is_last = is_last_turn;
    spine_send_output(&guest->spine, run);
    spine_keep_digests(&guest->spine, journal != NULL);
    clock_go_live(&guest->spine.clock, time, journal);
}

void guest_wake(struct guest *guest)
{
    slot_unpark(&guest->instance->slot);
    spine_wake(&guest->spine);
    guest->state = GUEST_RUNNING;
}

static void write_request(struct guest *guest, uint32_t pointer)
{
    uint32_t size = (uint32_t)guest->exchange.request.size;
    void *room = pointer ? isolate_span(isolate_of(guest), pointer, size) : NULL;
    if (!room) {
        give_up(guest, pointer ? "it gave an address outside its memory" : no_room);
        return;
    }
    memcpy(room, guest->exchange.request.data, size);
    buffer_clear(&guest->exchange.request);
    guest->exchange.request_at = pointer;
    call_export(guest, guest->exchange.entry, pointer, size);
}

/* Releases what is left of the request and the reply, one call at a time. */
static void tidy(struct guest *guest)
{
    uint32_t *pointer = guest->exchange.request_at ? &guest->exchange.request_at : &guest->exchange.reply_at;
    if (*pointer && !guest->exchange.is_last)
        call_export(guest, EXPORT_RELEASE, *pointer, 0);
    else
        guest->state = guest->exchange.entry == EXPORT_EXECUTE ? GUEST_FINISHED : GUEST_HUNGRY;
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
    else if (size > guest->spine.limits.message + STATUS_MAX)
        give_up(guest, "its reply is past the message limit");
    if (guest->state == GUEST_FAILED)
        return ISOLET_OK;
    guest->exchange.reply_at = (uint32_t)packed;
    guest->exchange.reply = buffer_copy((isolet_bytes){reply, size});
    tidy(guest);
    return buffer_check(&guest->exchange.reply, "the reply");
}

static isolet_status after_return(struct guest *guest)
{
    const wasmtime_val_t *result = &isolate_of(guest)->result;
    if (result->kind != (guest->exchange.calling == EXPORT_EXECUTE ? WASMTIME_I64 : WASMTIME_I32)) {
        give_up(guest, "one of its exports has the wrong type");
    } else if (guest->exchange.calling == EXPORT_EXECUTE) {
        return read_reply(guest, (uint64_t)result->of.i64);
    } else if (guest->exchange.calling == EXPORT_ALLOC) {
        write_request(guest, (uint32_t)result->of.i32);
    } else if (guest->exchange.calling == EXPORT_INITIALIZE) {
        call_export(guest, EXPORT_INIT, 0, 0);
    } else if (guest->exchange.calling != EXPORT_RELEASE && result->of.i32 != 0) {
        give_up(guest,
                guest->exchange.calling == EXPORT_INIT ? "Python did not start" : "it takes no more source");
    } else if (guest->exchange.calling == EXPORT_INIT) {
        guest->state = GUEST_IDLE;
        spine_end_boot(&guest->spine);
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
        else if (state == ISOLATE_BLOCKED)
            guest->state = GUEST_BLOCKED;
        else
            give_up(guest, guest->spine.fault);
    }
    bool is_starved = guest->instance->slot.is_starved || wasi_is_starved(isolate_of(guest)->wasi);
    return guest->spine.is_starved || is_starved ? fail_nomem() : ISOLET_OK;
}

bool guest_lacks_memory(const struct guest *guest)
{
    return guest->fault == no_room || guest->instance->slot.was_refused;
}
