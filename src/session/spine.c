#include "session/spine.h"

#include "base/error.h"
#include "base/time.h"
#include "session/guest.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    BROKEN = -1,
    TABLE_FULL = -2,
    REFUSAL_MAX = TOOL_NAME_MAX + 100,
};

static struct guest *guest_of(struct isolate *isolate)
{
    return isolate->owner;
}

static void block(struct guest *guest, struct block block)
{
    block.deadline = block.deadline < FOREVER ? block.deadline : FOREVER;
    guest->block = block;
    clock_suspend(&guest->clock);
    isolate_block(&guest->instance->isolate);
}

static int32_t out_of_memory(struct guest *guest)
{
    guest->failure = ISOLET_E_NOMEM;
    isolate_abort(&guest->instance->isolate);
    return BROKEN;
}

/* A refusal depends only on the turn, so a replay makes the same one without a record. */
static bool is_refused(struct guest *guest, const struct call *call, size_t tool, char why[REFUSAL_MAX])
{
    if (tool == NO_TOOL)
        return snprintf(why, REFUSAL_MAX, "there is no tool named '%s'", call->name) > 0;
    if (call->has_repeats)
        return snprintf(why, REFUSAL_MAX, "the call holds a dict with the same key twice") > 0;
    if (guest->final_value.size)
        return snprintf(why, REFUSAL_MAX, "the run has its final answer") > 0;
    if (guest->table.accepted >= guest->limits.calls)
        return snprintf(why, REFUSAL_MAX, "the run has reached its calls limit of %" PRIu64 " tool calls",
                        guest->limits.calls) > 0;
    return false;
}

static void accept_call(struct guest *guest, struct call *call, size_t tool)
{
    uint64_t checksum = 0;
    if (guest->is_recorded) {
        checksum = checksum_of(call->text, 0);
        guest->digests[0] = checksum_of(call->text, guest->digests[0]);
    }
    call_table_accept(&guest->table, call, tools_flags(guest->tools, tool) & ISOLET_TOOL_FINAL, checksum);
}

/* Returns the new call's handle. */
static int32_t open_call(struct guest *guest, uint32_t pointer, uint32_t size)
{
    isolet_bytes text = {isolate_span(&guest->instance->isolate, pointer, size), size};
    bool is_too_long = size > guest->limits.message;
    char why[REFUSAL_MAX];
    struct call *call = NULL;
    if (!text.data || guest_is_booting(guest))
        return BROKEN;
    isolet_status status = call_table_ask(&guest->table, is_too_long ? CALL_NO_TEXT : text, &call);
    if (status != ISOLET_OK)
        return status == ISOLET_E_NOMEM ? out_of_memory(guest) : BROKEN;
    size_t tool = tools_find(guest->tools, call->name);
    if (is_too_long)
        (void)snprintf(why, sizeof why, "the call is %" PRIu32 " bytes, past the message limit of %" PRIu64,
                       size, guest->limits.message);
    if (is_too_long || is_refused(guest, call, tool, why))
        status = call_table_refuse(&guest->table, call, why);
    else
        accept_call(guest, call, tool);
    return status == ISOLET_OK ? (int32_t)call->handle : out_of_memory(guest);
}

/* Copies the reply out and closes the call, if there is room. */
static int32_t hand_over(struct guest *guest, struct call *call, uint32_t pointer, uint32_t capacity)
{
    void *room = isolate_span(&guest->instance->isolate, pointer, capacity);
    if (!room || !call || call->stage != CALL_SEEN || call->reply.size > INT32_MAX)
        return BROKEN;
    size_t size = call->reply.size;
    if (size <= capacity) {
        memcpy(room, buffer_bytes(&call->reply).data, size);
        call_table_close(&guest->table, call);
    }
    return (int32_t)size;
}

static int32_t spine_call(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct guest *guest = guest_of(isolate);
    uint32_t reply = (uint32_t)arguments[2].i32;
    uint32_t capacity = (uint32_t)arguments[3].i32;
    struct call *untaken = guest->untaken ? call_table_find(&guest->table, guest->untaken) : NULL;
    if (untaken)
        call_table_close(&guest->table, untaken);
    guest->untaken = 0;
    int32_t handle = isolate_span(isolate, reply, capacity)
                         ? open_call(guest, (uint32_t)arguments[0].i32, (uint32_t)arguments[1].i32)
                         : BROKEN;
    if (handle > 0)
        block(guest, (struct block){BLOCK_CALL, -1, (uint32_t)handle, reply, capacity});
    return BROKEN;
}

static int32_t spine_start(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct guest *guest = guest_of(isolate);
    if (call_table_is_full(&guest->table, guest->limits.message))
        return TABLE_FULL;
    if (guest->run)
        guest->run->urgent = true;
    return open_call(guest, (uint32_t)arguments[0].i32, (uint32_t)arguments[1].i32);
}

static int32_t spine_wait(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct guest *guest = guest_of(isolate);
    int64_t deadline = arguments[0].i64 < 0 ? -1 : arguments[0].i64;
    if (!guest_is_booting(guest))
        block(guest,
              (struct block){.kind = arguments[1].i32 ? BLOCK_WAIT : BLOCK_POLL, .deadline = deadline});
    return BROKEN;
}

static int32_t spine_take(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct guest *guest = guest_of(isolate);
    uint32_t handle = arguments[0].i32 ? (uint32_t)arguments[0].i32 : guest->untaken;
    return hand_over(guest, call_table_find(&guest->table, handle), (uint32_t)arguments[1].i32,
                     (uint32_t)arguments[2].i32);
}

static int32_t spine_drop(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct guest *guest = guest_of(isolate);
    struct call *call = call_table_find(&guest->table, (uint32_t)arguments[0].i32);
    if (!call)
        return BROKEN;
    call_table_close(&guest->table, call);
    return 0;
}

static struct sha256 random_block(const struct guest *guest, uint64_t number)
{
    const struct {
        struct sha256 seed;
        uint64_t number;
    } input = {guest->seed, number};
    return sha256_of((isolet_bytes){(const char *)&input, sizeof input});
}

/* The output of `random` gives its seed away, so that is not the one behind `os.urandom`. */
static int32_t spine_seed(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct sha256 seed = random_block(guest_of(isolate), UINT64_MAX);
    void *room = isolate_span(isolate, (uint32_t)arguments[0].i32, sizeof seed);
    if (!room)
        return BROKEN;
    memcpy(room, &seed, sizeof seed);
    return 0;
}

static int32_t spine_hint(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    guest_of(isolate)->hints |= (unsigned)arguments[0].i32;
    return 0;
}

isolet_status spine_define(wasmtime_linker_t *linker)
{
    static const struct import imports[] = {
        {"call", "iiii:i", spine_call, true}, {"start", "ii:i", spine_start, false},
        {"wait", "Ii:i", spine_wait, true},   {"take", "iii:i", spine_take, false},
        {"drop", "i:i", spine_drop, false},   {"seed", "i:i", spine_seed, false},
        {"hint", "i:i", spine_hint, false},
    };
    TRY(imports_define(linker, "spine", imports, COUNT_OF(imports)));
    return wasi_define(linker);
}

static struct call *awaited(const struct guest *guest)
{
    if (guest->block.kind != BLOCK_CALL)
        return guest->block.kind == BLOCK_SLEEP ? NULL : call_table_first_given(&guest->table);
    struct call *call = call_table_find(&guest->table, guest->block.handle);
    return call && call->stage == CALL_GIVEN ? call : NULL;
}

bool guest_can_wake(const struct guest *guest)
{
    return guest->block.kind == BLOCK_POLL || awaited(guest);
}

void guest_wake(struct guest *guest)
{
    struct call *call = awaited(guest);
    int32_t result = call ? (int32_t)call->handle : 0;
    isolet_bytes value;
    slot_unpark(&guest->instance->slot);
    if (call) {
        call_see(call);
        if (call->is_final && !guest->final_value.size && call_value(call, &value))
            guest->final_value = buffer_copy(value);
    }
    if (guest->block.kind == BLOCK_CALL) {
        guest->untaken = guest->block.handle;
        result = hand_over(guest, call, guest->block.reply, guest->block.capacity);
    }
    guest->failure = guest->final_value.status;
    guest->state = GUEST_RUNNING;
    isolate_wake(&guest->instance->isolate, result);
}

/* ---- WASI ---- */

/* Starting Python must always leave the same memory. */
#define BOOT_REAL (1750000000 * SECOND)
#define BOOT_MONOTONIC SECOND

/* More at once would take longer than a limit may. */
enum { RANDOM_MAX = 1 << 20 };

/* FNV-1a, which does not depend on how the output was cut into writes. */
static void digest_output(struct guest *guest, isolet_stream stream, isolet_bytes bytes)
{
    uint64_t digest = guest->digests[stream];
    for (size_t i = 0; i < bytes.size && guest->digested < guest->limits.output; i++, guest->digested++)
        digest = (digest ^ (uint8_t)bytes.data[i]) * UINT64_C(0x100000001b3);
    guest->digests[stream] = digest;
}

static void host_write(struct isolate *isolate, isolet_stream stream, isolet_bytes bytes)
{
    struct guest *guest = guest_of(isolate);
    if (guest->final_value.size)
        return;
    if (guest->is_recorded)
        digest_output(guest, stream, bytes);
    if (guest->run)
        output_write(&guest->run->output, stream, bytes);
}

static int64_t host_clock(struct isolate *isolate, enum wasi_clock which)
{
    if (!guest_is_booting(guest_of(isolate)))
        return clock_read(&guest_of(isolate)->clock, which);
    return which == WASI_CLOCK_REAL || which == WASI_CLOCK_FILES ? BOOT_REAL : BOOT_MONOTONIC;
}

static void stop(struct isolate *isolate, const char *fault)
{
    guest_of(isolate)->fault = fault;
    isolate_abort(isolate);
}

static void host_random(struct isolate *isolate, void *out, size_t size)
{
    struct guest *guest = guest_of(isolate);
    if (size > RANDOM_MAX) {
        stop(isolate, "it asked for too many random bytes at once");
        return;
    }
    for (size_t at = 0; at < size; at += sizeof(struct sha256)) {
        struct sha256 block = random_block(guest, guest->random_blocks++);
        memcpy((char *)out + at, &block, size - at < sizeof block ? size - at : sizeof block);
    }
}

static void host_sleep(struct isolate *isolate, int64_t until)
{
    if (guest_is_booting(guest_of(isolate)))
        stop(isolate, "it slept while Python started");
    else
        block(guest_of(isolate), (struct block){.kind = BLOCK_SLEEP, .deadline = until < 0 ? 0 : until});
}

static void host_exit(struct isolate *isolate, uint32_t code)
{
    (void)code;
    guest_of(isolate)->fault = "the interpreter exited";
}

const struct wasi_host spine_wasi_host = {host_write, host_clock, host_random, host_sleep, host_exit};
