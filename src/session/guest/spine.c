/* The host functions that the Python guest imports; docs/guest-abi.md says what each does. They run on the
 * guest's stack, so none of them waits or calls out. One that needs an answer or some time notes that in
 * `block` and suspends the guest, and whoever drives the guest wakes it. So the guest behaves the same in a
 * live run, in a replay and as a scout. */
#include "session/guest/spine.h"

#include "base/base.h"
#include "session/guest/displays.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    BROKEN = -1,
    TABLE_FULL = -2,
    TURN_IS_CUT = -3,
    WANTS_SUMMARY = -4,
    NOTE_NAME_MAX = 192,
    REFUSAL_MAX = TOOL_NAME_MAX + 100,
};

/* The program's random bytes are the blocks from 0 up. These are streams of their own. */
#define BLOCK_OF_RANDOM UINT64_MAX
#define BLOCK_OF_IMAGE (UINT64_MAX - 1)

const char spine_calls_too_large[] = "its calls were past the message limit";

/* ---- From turn to turn ---- */

void spine_init(struct spine *spine, struct isolate *isolate, const isolet_limits *limits, bool is_booting)
{
    *spine = (struct spine){.isolate = isolate, .is_booting = is_booting, .tools = tools_retain(NULL)};
    spine_set_limits(spine, limits, limits);
    call_table_init(&spine->table, 0);
    isolate->owner = spine;
}

void spine_end_boot(struct spine *spine)
{
    spine->is_booting = false;
}

void spine_begin_turn(struct spine *spine, const struct record *turn, isolet_tools *tools, bool seeds_numpy)
{
    bool is_shifted = turn->turn.flags & TURN_SEEDED_NUMPY;
    if (tools || !spine->tools) {
        tools_release(spine->tools);
        spine->tools = tools_retain(tools);
    }
    spine->random = (struct randomness){
        .blocks = is_shifted, .seeds_numpy = seeds_numpy, .own_block = is_shifted ? 0 : BLOCK_OF_IMAGE};
    memcpy(&spine->random.seed, turn->turn.seed.data, sizeof spine->random.seed);
    spine->digests.skip_addresses = turn->turn.flags & TURN_SKIPS_ADDRESSES;
    clock_apply(&spine->clock, turn);
}

void spine_set_limits(struct spine *spine, const isolet_limits *limits, const isolet_limits *ceiling)
{
    spine->limits = *limits;
    spine->calls_room = limits->message > ceiling->message ? ceiling->memory : UINT64_MAX;
}

void spine_end_turn(struct spine *spine)
{
    spine->run = NULL;
    spine->untaken = 0;
    spine->is_cut = false;
    spine->displayed = 0;
    spine->digests = (struct turn_digests){.are_kept = spine->digests.are_kept};
    call_table_clear(&spine->table);
    sights_clear(&spine->sights);
    buffer_clear(&spine->final_value);
}

void spine_know_tools(struct spine *spine, isolet_tools *tools)
{
    tools_release(spine->tools);
    spine->tools = tools ? tools_retain(tools) : NULL;
}

void spine_cut_turn(struct spine *spine)
{
    spine->is_cut = true;
}

void spine_send_notes(struct spine *spine, struct buffer *notes, bool is_blocked)
{
    spine->notes = notes;
    if (is_blocked)
        isolate_wake(spine->isolate, WANTS_SUMMARY);
}

void spine_forget_hint(struct spine *spine, unsigned hint)
{
    spine->hints &= ~hint;
}

void spine_send_output(struct spine *spine, isolet_run *run)
{
    spine->run = run;
}

void spine_keep_digests(struct spine *spine, bool are_kept)
{
    spine->digests.are_kept = are_kept;
}

uint64_t spine_checksum(const struct spine *spine, isolet_bytes text, uint64_t seed)
{
    return spine->digests.skip_addresses ? seed + text_digest_of(text) : checksum_of(text, seed);
}

uint64_t spine_digest(const struct spine *spine)
{
    const struct turn_digests *digests = &spine->digests;
    const uint64_t parts[] = {digests->of[0], digests->of[1] + text_digest_end(&digests->output[0]),
                              digests->of[2] + text_digest_end(&digests->output[1])};
    return checksum_of((isolet_bytes){(const char *)parts, sizeof parts}, 0);
}

/* ---- The `spine` module ---- */

static struct spine *spine_of(struct isolate *isolate)
{
    return isolate->owner;
}

static void block(struct spine *spine, struct block block)
{
    block.deadline = block.deadline < FOREVER ? block.deadline : FOREVER;
    spine->block = block;
    clock_suspend(&spine->clock);
    isolate_block(spine->isolate);
}

static void stop(struct isolate *isolate, const char *fault)
{
    spine_of(isolate)->fault = fault;
    isolate_abort(isolate);
}

static int32_t out_of_memory(struct spine *spine)
{
    spine->is_starved = true;
    isolate_abort(spine->isolate);
    return BROKEN;
}

/* A refusal depends only on the turn, so a replay makes the same one without a record. */
static bool is_refused(struct spine *spine, const struct call *call, size_t tool, char why[REFUSAL_MAX])
{
    if (tool == NO_TOOL && strcmp(call->name, CALL_REQUEST) != 0)
        return snprintf(why, REFUSAL_MAX, "there is no tool named '%s'", call->name) > 0;
    if (call->has_repeats)
        return snprintf(why, REFUSAL_MAX, "the call holds a dict with the same key twice") > 0;
    if (spine->final_value.size)
        return snprintf(why, REFUSAL_MAX, "the run has its final answer") > 0;
    if (spine->table.accepted >= spine->limits.calls)
        return snprintf(why, REFUSAL_MAX, "the run has reached its calls limit of %" PRIu64 " tool calls",
                        spine->limits.calls) > 0;
    return false;
}

static void accept_call(struct spine *spine, struct call *call, size_t tool)
{
    uint64_t checksum = 0;
    if (spine->digests.are_kept) {
        uint64_t *all = &spine->digests.of[0];
        checksum = spine_checksum(spine, call->text, 0);
        *all = spine->digests.skip_addresses ? *all + checksum : checksum_of(call->text, *all);
    }
    call_table_accept(&spine->table, call, tools_flags(spine->tools, tool) & ISOLET_TOOL_FINAL, checksum);
}

/* Returns the new call's handle. */
static int32_t open_call(struct spine *spine, uint32_t pointer, uint32_t size)
{
    bool is_too_long = size > spine->limits.message;
    isolet_bytes text = {isolate_read(spine->isolate, pointer, is_too_long ? 0 : size), size};
    char why[REFUSAL_MAX];
    struct call *call = NULL;
    if (!text.data || !isolate_holds(spine->isolate, pointer, size) || spine->is_booting)
        return BROKEN;
    if (spine->calls_room < UINT64_MAX && !is_too_long &&
        call_table_bytes(&spine->table) + size > spine->calls_room) {
        stop(spine->isolate, spine_calls_too_large);
        return BROKEN;
    }
    isolet_status status = call_table_ask(&spine->table, is_too_long ? CALL_NO_TEXT : text, &call);
    if (status != ISOLET_OK)
        return status == ISOLET_E_NOMEM ? out_of_memory(spine) : BROKEN;
    size_t tool = tools_find(spine->tools, call->name);
    if (is_too_long)
        (void)snprintf(why, sizeof why, "the call is %" PRIu32 " bytes, past the message limit of %" PRIu64,
                       size, spine->limits.message);
    if (is_too_long || is_refused(spine, call, tool, why))
        status = call_table_refuse(&spine->table, call, why);
    else
        accept_call(spine, call, tool);
    return status == ISOLET_OK ? (int32_t)call->handle : out_of_memory(spine);
}

/* Copies the reply out and closes the call, if there is room. */
static int32_t hand_over(struct spine *spine, struct call *call, uint32_t pointer, uint32_t capacity)
{
    if (!isolate_holds(spine->isolate, pointer, capacity) || !call || call->stage != CALL_SEEN ||
        call->reply.size > INT32_MAX)
        return BROKEN;
    size_t size = call->reply.size;
    if (size <= capacity) {
        isolate_write(spine->isolate, pointer, buffer_bytes(&call->reply).data, size);
        call_table_close(&spine->table, call);
    }
    return (int32_t)size;
}

static int32_t spine_call(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct spine *spine = spine_of(isolate);
    uint32_t reply = (uint32_t)arguments[2].i32;
    uint32_t capacity = (uint32_t)arguments[3].i32;
    struct call *untaken = spine->untaken ? call_table_find(&spine->table, spine->untaken) : NULL;
    if (untaken)
        call_table_close(&spine->table, untaken);
    spine->untaken = 0;
    int32_t handle = isolate_holds(isolate, reply, capacity)
                         ? open_call(spine, (uint32_t)arguments[0].i32, (uint32_t)arguments[1].i32)
                         : BROKEN;
    if (handle > 0)
        block(spine, (struct block){BLOCK_CALL, -1, (uint32_t)handle, reply, capacity});
    return BROKEN;
}

static int32_t spine_start(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct spine *spine = spine_of(isolate);
    if (call_table_is_full(&spine->table, spine->limits.message))
        return TABLE_FULL;
    if (spine->run)
        spine->run->urgent = true;
    return open_call(spine, (uint32_t)arguments[0].i32, (uint32_t)arguments[1].i32);
}

static int32_t spine_wait(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct spine *spine = spine_of(isolate);
    int64_t deadline = arguments[0].i64 < 0 ? -1 : arguments[0].i64;
    if (!spine->is_booting)
        block(spine,
              (struct block){.kind = arguments[1].i32 ? BLOCK_WAIT : BLOCK_POLL, .deadline = deadline});
    return BROKEN;
}

static int32_t spine_again(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    (void)arguments;
    if (spine_of(isolate)->notes)
        isolate_block(isolate);
    spine_of(isolate)->notes = NULL;
    return BROKEN;
}

static int32_t spine_take(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct spine *spine = spine_of(isolate);
    uint32_t handle = arguments[0].i32 ? (uint32_t)arguments[0].i32 : spine->untaken;
    return hand_over(spine, call_table_find(&spine->table, handle), (uint32_t)arguments[1].i32,
                     (uint32_t)arguments[2].i32);
}

static int32_t spine_drop(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct spine *spine = spine_of(isolate);
    struct call *call = call_table_find(&spine->table, (uint32_t)arguments[0].i32);
    if (!call)
        return BROKEN;
    call_table_close(&spine->table, call);
    return 0;
}

static struct sha256 random_block(const struct spine *spine, uint64_t number)
{
    const struct {
        struct sha256 seed;
        uint64_t number;
    } input = {spine->random.seed, number};
    return sha256_of((isolet_bytes){(const char *)&input, sizeof input});
}

/* Seeds Python's `random`. Its output gives its seed away, so it gets a block that `os.urandom` never
 * reaches. */
static int32_t spine_seed(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct sha256 seed = random_block(spine_of(isolate), BLOCK_OF_RANDOM);
    return isolate_write(isolate, (uint32_t)arguments[0].i32, &seed, sizeof seed) ? 0 : BROKEN;
}

static int32_t spine_hint(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    spine_of(isolate)->hints |= (unsigned)arguments[0].i32;
    return spine_of(isolate)->is_cut ? TURN_IS_CUT : 0;
}

static int32_t spine_note(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct buffer *notes = spine_of(isolate)->notes;
    uint32_t size = (uint32_t)arguments[1].i32;
    isolet_bytes name = {
        size > NOTE_NAME_MAX ? NULL : isolate_read(isolate, (uint32_t)arguments[0].i32, size), size};
    /* Only a file's name starts with a slash. Past the ceiling, further globals are left out. */
    if (!notes || !name.data || size == 0 || *name.data == '/' ||
        notes->size + 2 * NOTE_NAME_MAX > notes->ceiling)
        return BROKEN;
    buffer_put_field(notes, name);
    buffer_put_number(notes, (uint64_t)arguments[2].i64);
    return 0;
}

/* What it returns depends only on the turn, and not on whether a run is watching. */
static int32_t spine_show(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct spine *spine = spine_of(isolate);
    uint32_t size = (uint32_t)arguments[1].i32;
    if (spine->final_value.size || spine->is_booting)
        return 0;
    if (size == 0 || spine->displayed + size > spine->limits.message) {
        if (spine->run)
            spine->run->output.truncated = true;
        return 0;
    }
    isolet_bytes text = {isolate_read(isolate, (uint32_t)arguments[0].i32, size), size};
    isolet_status status = text.data ? displays_check(text) : ISOLET_E_ARGUMENT;
    if (status == ISOLET_OK && spine->run)
        status = displays_add(spine->run, text);
    if (status != ISOLET_OK)
        return status == ISOLET_E_NOMEM ? out_of_memory(spine) : BROKEN;
    spine->displayed += size;
    return 0;
}

static const struct import imports[] = {
    {"call", "siii:i", spine_call, true}, {"start", "si:i", spine_start, false},
    {"wait", "Ii:i", spine_wait, true},   {"take", "iii:i", spine_take, false},
    {"drop", "i:i", spine_drop, false},   {"seed", "i:i", spine_seed, false},
    {"hint", "i:i", spine_hint, false},   {"again", ":i", spine_again, true},
    {"show", "si:i", spine_show, false},  {"note", "siI:i", spine_note, false},
};
static const struct import_module spine_imports = {"spine", imports, COUNT_OF(imports)};
const struct import_module *const spine_modules[] = {&spine_imports, &wasi_imports, NULL};

/* ---- Waking ---- */

static struct call *awaited(const struct spine *spine)
{
    if (spine->block.kind != BLOCK_CALL)
        return spine->block.kind == BLOCK_SLEEP ? NULL : call_table_first_given(&spine->table);
    struct call *call = call_table_find(&spine->table, spine->block.handle);
    return call && call->stage == CALL_GIVEN ? call : NULL;
}

bool spine_can_wake(const struct spine *spine)
{
    return spine->block.kind == BLOCK_POLL || awaited(spine);
}

void spine_wake(struct spine *spine)
{
    struct call *call = spine->is_cut ? NULL : awaited(spine);
    int32_t result = call ? (int32_t)call->handle : 0;
    isolet_bytes value;
    if (call) {
        call_see(call);
        if (call->is_final && !spine->final_value.size && call_value(call, &value))
            spine->final_value = buffer_copy(value);
    }
    if (spine->block.kind == BLOCK_CALL) {
        spine->untaken = spine->block.handle;
        result = hand_over(spine, call, spine->block.reply, spine->block.capacity);
    }
    if (spine->is_cut && spine->block.kind != BLOCK_SLEEP)
        result = TURN_IS_CUT;
    spine->is_starved |= spine->final_value.status != ISOLET_OK;
    sights_wake(&spine->sights);
    wasi_doubt_mounts(spine->isolate->wasi);
    isolate_wake(spine->isolate, result);
}

/* ---- What WASI needs from outside the file system ---- */

/* Starting Python must always leave the same memory. */
#define BOOT_REAL (1750000000 * SECOND)
#define BOOT_MONOTONIC SECOND

/* More at once would take longer than a limit may. */
enum { RANDOM_MAX = 1 << 20 };

/* Format 1 has FNV-1a, which does not depend on how the output was cut into writes either. */
static void digest_output(struct spine *spine, isolet_stream stream, isolet_bytes bytes)
{
    struct turn_digests *digests = &spine->digests;
    uint64_t room = spine->limits.output - size_min(digests->counted, spine->limits.output);
    digests->written += bytes.size;
    if (digests->skip_addresses) {
        digests->counted += text_digest_add(&digests->output[stream - ISOLET_STDOUT], bytes, room);
        return;
    }
    for (size_t i = 0; i < bytes.size && i < room; i++, digests->counted++)
        digests->of[stream] = (digests->of[stream] ^ (uint8_t)bytes.data[i]) * UINT64_C(0x100000001b3);
}

static void host_write(struct isolate *isolate, isolet_stream stream, isolet_bytes bytes)
{
    struct spine *spine = spine_of(isolate);
    if (spine->final_value.size)
        return;
    if (spine->digests.are_kept)
        digest_output(spine, stream, bytes);
    if (spine->run)
        output_write(&spine->run->output, stream, bytes);
}

static int64_t host_clock(struct isolate *isolate, enum wasi_clock which)
{
    if (!spine_of(isolate)->is_booting)
        return clock_read(&spine_of(isolate)->clock, which);
    return which == WASI_CLOCK_REAL || which == WASI_CLOCK_FILES ? BOOT_REAL : BOOT_MONOTONIC;
}

static void host_random(struct isolate *isolate, void *out, size_t size)
{
    struct spine *spine = spine_of(isolate);
    if (size > RANDOM_MAX) {
        stop(isolate, "it asked for too many random bytes at once");
        return;
    }
    for (size_t at = 0; at < size; at += sizeof(struct sha256)) {
        struct randomness *random = &spine->random;
        struct sha256 block = random_block(spine, random->seeds_numpy ? random->own_block : random->blocks++);
        random->was_drawn |= !random->seeds_numpy;
        random->seeds_numpy = false;
        memcpy((char *)out + at, &block, size - at < sizeof block ? size - at : sizeof block);
    }
}

static void host_sleep(struct isolate *isolate, int64_t until)
{
    if (spine_of(isolate)->is_booting)
        stop(isolate, "it slept while Python started");
    else
        block(spine_of(isolate), (struct block){.kind = BLOCK_SLEEP, .deadline = until < 0 ? 0 : until});
}

static void host_exit(struct isolate *isolate, uint32_t code)
{
    (void)code;
    spine_of(isolate)->fault = "the interpreter exited";
}

isolet_bytes spine_ask(void *context, isolet_bytes question)
{
    struct spine *spine = context;
    isolet_bytes answer = sights_ask(&spine->sights, spine->clock.script, question);
    spine->is_starved |= spine->sights.is_starved;
    return answer;
}

const struct wasi_host spine_wasi_host = {host_write, host_clock, host_random, host_sleep, host_exit};
