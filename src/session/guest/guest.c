/* Takes a Python guest through a turn by calling its exports, as docs/guest-abi.md describes: `execute` with
 * the request, and then `release` for that and for the reply. Any of these calls may be interrupted or may
 * block, so guest_run goes on with the one in progress, and begins the next when it returns. The last part
 * reads how the turn ended from the reply, which is hostile. */
#include "session/guest/guest.h"

#include "base/base.h"
#include "base/json.h"

#include <stdlib.h>

enum { STATUS_MAX = 1 << 20, SETUP_FILES_MAX = 256 << 20 };

static const char no_room[] = "it had no memory left", too_long[] = "its reply is past the message limit";

static struct isolate *isolate_of(const struct guest *guest)
{
    return &guest->instance->isolate;
}

static void call_export(struct guest *guest, enum guest_export export, uint32_t a, uint32_t b)
{
    guest->state = GUEST_RUNNING;
    guest->exchange.calling = export;
    guest->pool->lender->call(guest->instance, export, a, b);
}

static void give_up(struct guest *guest, const char *fault)
{
    guest->state = GUEST_FAILED;
    guest->fault = fault;
}

static isolet_status open_files(struct guest *guest, isolet_bytes saved, uint64_t limit)
{
    const struct wasi_setup setup = {
        .host = &spine_wasi_host, .archive = guest->pool->archive, .mounts = {spine_ask, &guest->spine}};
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
    isolet_status status = pool->lender->acquire(pool, content, pages, limits->memory, &guest->instance);
    if (status == ISOLET_OK) {
        guest->instance->request_at = 0;
        guest->instance->is_last = false;
        spine_init(&guest->spine, isolate_of(guest), limits, content == SLOT_BLANK);
        if (pages.size)
            spine_know_tools(&guest->spine, NULL);
        status = open_files(guest, files, files_ceiling(limits));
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
        status = guest->pool->lender->release(guest->pool, guest->instance);
    }
    guest_end_turn(guest);
    buffer_clear(&guest->exchange.request);
    spine_know_tools(&guest->spine, NULL);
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

/* Every run passes here, and printf would take longer than the rest of the header. */
static void put_decimal(struct buffer *buffer, uint64_t number)
{
    char digits[20];
    size_t start = sizeof digits;
    do
        digits[--start] = (char)('0' + number % 10);
    while (number /= 10);
    buffer_put(buffer, digits + start, sizeof digits - start);
}

static void put_array(struct buffer *request, isolet_bytes opening, isolet_bytes members)
{
    buffer_put_bytes(request, opening);
    buffer_put_bytes(request, members);
    buffer_put_bytes(request, LITERAL("]"));
}

/* What a request holds besides the turn's body. */
struct orders {
    const isolet_tools *tools; /* NULL where the guest has them already */
    bool keeps_variables, is_scout, is_of_first_release;
    const struct record *stop;
};

static void put_orders(struct buffer *request, const struct orders *orders)
{
    if (orders->tools)
        put_array(request, LITERAL(",\"tools\":["), buffer_bytes(&orders->tools->json));
    if (orders->keeps_variables)
        buffer_put_bytes(request, LITERAL(",\"keeps\":true"));
    if (orders->is_scout)
        buffer_put_bytes(request, LITERAL(",\"scout\":true"));
    if (orders->is_of_first_release)
        buffer_put_bytes(request, LITERAL(",\"old\":true"));
    if (!orders->stop)
        return;
    buffer_put_bytes(request, LITERAL(",\"stop\":["));
    json_quote(request, orders->stop->end.place);
    buffer_put_bytes(request, LITERAL(","));
    json_quote(request, orders->stop->end.cause);
    buffer_put_bytes(request, LITERAL("]"));
}

/* Appends the request of docs/guest-abi.md. Returns the size of the part for `prepare`, if it `is_split`. */
static size_t put_request(struct buffer *request, const struct turn *turn, const struct orders *orders,
                          bool is_split)
{
    buffer_put_bytes(request, LITERAL("{\"message\":"));
    put_decimal(request, turn->limits.message);
    if (turn->number) {
        buffer_put_bytes(request, LITERAL(",\"turn\":"));
        put_decimal(request, turn->number);
    }
    put_orders(request, orders);
    if (turn->name.size) {
        buffer_put_bytes(request, LITERAL(",\"name\":"));
        json_quote(request, turn->name);
    }
    if (turn->args.size)
        put_array(request, LITERAL(",\"args\":["), turn->args);
    if (turn->returns) {
        buffer_put_bytes(request, LITERAL(",\"returns\":"));
        put_decimal(request, turn->returns);
    }
    if (turn->has_frames)
        buffer_put_bytes(request, LITERAL(",\"frames\":true"));
    if (turn->is_wide)
        buffer_put_bytes(request, LITERAL(",\"wide\":true"));
    if (turn->around.has_network)
        buffer_put_bytes(request, LITERAL(",\"network\":true"));
    if (turn->input.size)
        buffer_put_bytes(request, LITERAL(",\"input\":true"));
    if (turn->around.env.size)
        put_array(request, LITERAL(",\"env\":["), turn->around.env);
    if (turn->is_file)
        buffer_put_bytes(request, LITERAL(",\"file\":true"));
    const isolet_bytes ends[] = {LITERAL("}"), is_split ? LITERAL("") : turn->inputs, turn->source};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        buffer_put_bytes(request, ends[i]);
        buffer_put(request, "", 1);
    }
    size_t split = is_split ? request->size : 0;
    if (is_split)
        buffer_put_bytes(request, turn->inputs);
    return split;
}

static isolet_status send_request(struct guest *guest, enum guest_export entry, size_t split)
{
    if (guest->exchange.request.status == ISOLET_E_NOMEM)
        return fail_nomem();
    slot_unpark(&guest->instance->slot);
    guest->exchange.calling = guest->exchange.entry = entry;
    guest->state = GUEST_RUNNING;
    if (guest->exchange.request.status)
        give_up(guest, no_room);
    else
        guest->pool->lender->send(guest->instance, entry, &guest->exchange.request, split);
    return ISOLET_OK;
}

static uint64_t files_limit(const struct guest *guest, const isolet_limits *ceiling)
{
    return size_min(guest->spine.limits.files, files_ceiling(ceiling));
}

void guest_set_limits(struct guest *guest, const isolet_limits *limits, const isolet_limits *ceiling)
{
    spine_set_limits(&guest->spine, limits, ceiling);
    guest->instance->slot.limit = size_min(limits->memory, ceiling->memory);
    wasi_set_limit(isolate_of(guest)->wasi, files_limit(guest, ceiling));
}

const char *guest_overspent(const struct guest *guest, const isolet_limits *ceiling)
{
    if (guest_lacks_memory(guest) && guest->spine.limits.memory > ceiling->memory)
        return "memory";
    if (wasi_was_full(isolate_of(guest)->wasi) && guest->spine.limits.files > files_ceiling(ceiling))
        return "files";
    return guest->fault == spine_calls_too_large ? "message" : NULL;
}

static isolet_status begin(struct guest *guest, const struct turn *turn, const isolet_limits *ceiling)
{
    guest_set_limits(guest, &turn->limits, ceiling);
    guest->instance->slot.was_refused = false;
    guest->receipts_size = turn->around.receipts.size;
    struct wasi *wasi = isolate_of(guest)->wasi;
    TRY(wasi_set_input(wasi, turn->input));
    TRY(wasi_mount(wasi, turn->around.mounts, turn->around.receipts, guest->spine.clock.now.real));
    const isolet_file *files = (const isolet_file *)turn->files.data;
    size_t count = turn->files.size / sizeof *files;
    int64_t now = guest->spine.clock.now.real;
    TRY(wasi_begin_turn(wasi, files_limit(guest, ceiling), files, turn->deletes_files ? 0 : count, now));
    for (size_t i = 0; turn->deletes_files && i < count; i++)
        TRY(wasi_delete_file(wasi, files[i].path, now));
    return ISOLET_OK;
}

isolet_status guest_begin(struct guest *guest, const struct record *turn, isolet_tools *tools,
                          const isolet_limits *ceiling, enum guest_role role, const struct record *stop)
{
    if (turn->turn.seed.size != sizeof(struct sha256))
        return fail(ISOLET_E_SAVED, "a saved turn has no seed");
    struct turn decoded;
    isolet_status status = turn_decode(turn->turn.body, &decoded);
    if (role == GUEST_PREFIX_SCOUT)
        decoded.source.size = 0;
    if (status == ISOLET_OK) {
        spine_begin_turn(&guest->spine, turn, tools, guest->pool->seeds_numpy && decoded.number <= 1);
        status = begin(guest, &decoded, ceiling);
    }
    if (status == ISOLET_OK) {
        bool is_old = !(turn->turn.flags & TURN_KEEPS_VARIABLES);
        bool keeps = tools && decoded.number > 1 && !is_old;
        bool is_split = guest->pool->prepares && decoded.number <= 1 && role == GUEST_PROGRAM && !stop;
        size_t split =
            put_request(&guest->exchange.request, &decoded,
                        &(struct orders){tools, keeps, role != GUEST_PROGRAM, is_old, stop}, is_split);
        status =
            send_request(guest, role == GUEST_PREFIX_SCOUT ? EXPORT_PREFIX_BEGIN : EXPORT_EXECUTE, split);
    }
    buffer_clear(&decoded.files);
    return status;
}

bool guest_can_summarize(const struct guest *guest)
{
    return !guest->pool->is_first_release &&
           (guest->state == GUEST_IDLE || guest->spine.block.kind != BLOCK_SLEEP);
}

void guest_summarize(struct guest *guest, struct buffer *notes)
{
    slot_unpark(&guest->instance->slot);
    spine_send_notes(&guest->spine, notes, guest->state == GUEST_BLOCKED);
    if (guest->state == GUEST_IDLE)
        call_export(guest, EXPORT_SUMMARIZE, 0, 0);
    guest->state = GUEST_RUNNING;
}

isolet_status guest_feed(struct guest *guest, isolet_bytes chunk)
{
    buffer_put_bytes(&guest->exchange.request, chunk);
    return send_request(guest, EXPORT_PREFIX_FEED, 0);
}

/* ---- Running it ---- */

void guest_go_live(struct guest *guest, isolet_run *run, struct buffer *journal, struct time_source time,
                   bool is_last_turn)
{
    guest->instance->is_last = is_last_turn;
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

/* Releases what is left of the request and the reply, one call at a time. */
static void tidy(struct guest *guest)
{
    uint32_t *pointer =
        guest->instance->request_at ? &guest->instance->request_at : &guest->exchange.reply_at;
    if (*pointer && !guest->instance->is_last)
        call_export(guest, EXPORT_RELEASE, *pointer, 0);
    else
        guest->state = guest->exchange.entry == EXPORT_EXECUTE ? GUEST_FINISHED : GUEST_HUNGRY;
    *pointer = 0;
}

static isolet_status read_reply(struct guest *guest, uint64_t packed)
{
    uint64_t size = packed >> 32;
    bool fits = size <= guest->spine.limits.message + STATUS_MAX;
    const char *reply = fits ? isolate_read(isolate_of(guest), (uint32_t)packed, size) : NULL;
    if (packed == 0)
        give_up(guest, no_room);
    else if (!reply)
        give_up(guest, fits || !isolate_holds(isolate_of(guest), (uint32_t)packed, size)
                           ? "its reply is outside its memory"
                           : too_long);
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
        give_up(guest, "one of its exports gave the wrong type, or an address outside its memory");
    } else if (guest->exchange.calling == EXPORT_EXECUTE) {
        return read_reply(guest, (uint64_t)result->of.i64);
    } else if (guest->exchange.calling == EXPORT_SUMMARIZE) {
        guest->state = GUEST_IDLE;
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
            TRY(guest->pool->lender->go_on(guest->instance) ? ISOLET_OK : after_return(guest));
        else if (state == ISOLATE_BLOCKED)
            guest->state = GUEST_BLOCKED;
        else
            give_up(guest, guest->spine.fault);
    }
    if (guest->state == GUEST_FAILED)
        guest->fault = guest->pool->lender->loss(guest->instance, false) ?: guest->fault;
    bool is_starved = guest->instance->slot.is_starved || wasi_is_starved(isolate_of(guest)->wasi);
    return guest->spine.is_starved || is_starved ? fail_nomem() : ISOLET_OK;
}

void guest_park(struct guest *guest)
{
    guest->pool->lender->park(guest->instance);
}

bool guest_is_lost(const struct guest *guest, bool asks)
{
    return guest->pool->lender->loss(guest->instance, asks);
}

bool guest_lacks_memory(const struct guest *guest)
{
    return !guest_is_lost(guest, false) && (guest->fault == no_room || guest->instance->slot.was_refused);
}

/* ---- How a turn ended ---- */

#define REPEATS "the value holds a dict with the same key twice"

struct ending {
    yyjson_doc *doc;
    yyjson_val *status; /* NULL for a plain success */
    isolet_bytes value;
    bool has_repeats; /* see json_split */
};

/* Fails with ISOLET_E_ARGUMENT or ISOLET_E_NOMEM. */
static isolet_status parse_ending(const struct guest *guest, struct ending *ending)
{
    isolet_bytes parts[2];
    *ending = (struct ending){.value = buffer_bytes(&guest->spine.final_value)};
    if (ending->value.size)
        return json_check(ending->value, YYJSON_TYPE_NONE, "the final answer");
    TRY(json_split(buffer_bytes(&guest->exchange.reply), parts, 2, &ending->has_repeats));
    if (*parts[0].data != '{' || parts[1].size > guest->spine.limits.message + sizeof "null")
        return ISOLET_E_ARGUMENT;
    ending->value = parts[1];
    if (bytes_equal(parts[0], LITERAL("{}")))
        return ISOLET_OK;
    ending->doc = yyjson_read(parts[0].data, parts[0].size, YYJSON_READ_BIGNUM_AS_RAW);
    ending->status = yyjson_doc_get_root(ending->doc);
    return ending->status ? ISOLET_OK : ISOLET_E_NOMEM;
}

static isolet_bytes text_of(const struct ending *ending, const char *key)
{
    yyjson_val *value = yyjson_obj_get(ending->status, key);
    return yyjson_is_str(value) ? (isolet_bytes){yyjson_get_str(value), yyjson_get_len(value)} : LITERAL("");
}

static bool is_set(const struct ending *ending, const char *key)
{
    return yyjson_is_true(yyjson_obj_get(ending->status, key));
}

/* The record borrows from `ending`, whose `doc` is the caller's to free. */
static isolet_status describe_ending(const struct guest *guest, struct ending *ending, struct record *record)
{
    *record = (struct record){.type = RECORD_END, .end.digest = spine_digest(&guest->spine)};
    isolet_status parsed = parse_ending(guest, ending);
    if (parsed != ISOLET_OK)
        return parsed == ISOLET_E_NOMEM ? fail_nomem() : ISOLET_OK;
    /* Where a repr is cut depends on the length of its addresses. */
    if (!is_set(ending, "repr"))
        record->end.digest = spine_checksum(&guest->spine, ending->value, record->end.digest);
    record->end.digest = checksum_of(text_of(ending, "type"), record->end.digest);
    record->end.place = text_of(ending, "place");
    record->end.cause = text_of(ending, "cause");
    record->type = record->end.place.size ? RECORD_FAILURE : RECORD_END;
    return ISOLET_OK;
}

isolet_status ending_record(const struct guest *guest, struct buffer *journal)
{
    struct ending ending;
    struct record record;
    isolet_status status = describe_ending(guest, &ending, &record);
    if (status == ISOLET_OK)
        journal_put(journal, &record);
    yyjson_doc_free(ending.doc);
    return status;
}

isolet_status ending_compare(const struct guest *guest, const struct record *recorded,
                             enum likeness *likeness)
{
    struct ending ending;
    struct record record;
    isolet_status status = describe_ending(guest, &ending, &record);
    *likeness = record.end.digest == recorded->end.digest ? ENDED_ALIKE : ENDED_OTHERWISE;
    if (recorded->type == RECORD_FAILURE && !guest->pool->is_first_release &&
        !bytes_equal(record.end.place, recorded->end.place))
        *likeness = ENDED_ELSEWHERE;
    yyjson_doc_free(ending.doc);
    return status;
}

void ending_describe_failure(const struct guest *guest, struct buffer *out)
{
    if (guest->fault)
        buffer_put_bytes(out, bytes_from(guest->fault));
    else
        isolate_describe_trap(&guest->instance->isolate, out);
}

/* `fault` is NULL for the guest's own. */
static isolet_status report_crash(const struct guest *guest, const char *fault, isolet_run *run)
{
    struct buffer message = TRUSTED_BUFFER;
    buffer_put_bytes(&message, LITERAL("the guest crashed: "));
    if (fault)
        buffer_put_bytes(&message, bytes_from(fault));
    else
        ending_describe_failure(guest, &message);
    run_set_error(run, ISOLET_OUTCOME_CRASH, LITERAL("Crash"), buffer_bytes(&message), LITERAL(""));
    isolet_status status = buffer_check(&message, "the message");
    buffer_clear(&message);
    return status;
}

static void report_exception(const struct ending *ending, isolet_run *run)
{
    isolet_bytes message = text_of(ending, "message");
    bool memory = is_set(ending, "memory");
    char words[160];
    if (memory && message.size == 0)
        message = run_describe_memory(run, words, sizeof words);
    run_set_error(run, memory ? ISOLET_OUTCOME_MEMORY : ISOLET_OUTCOME_EXCEPTION, text_of(ending, "type"),
                  message, text_of(ending, "traceback"));
    int64_t code = yyjson_get_sint(yyjson_obj_get(ending->status, "exit"));
    if (code)
        run->result.exit_code = code;
}

isolet_status ending_report(const struct guest *guest, isolet_run *run)
{
    if (guest->state == GUEST_FAILED && guest_lacks_memory(guest)) {
        run_set_stopped(run, ISOLET_OUTCOME_MEMORY);
        return ISOLET_OK;
    }
    if (guest->state == GUEST_FAILED)
        return report_crash(guest, NULL, run);
    struct ending ending;
    isolet_status status = parse_ending(guest, &ending);
    if (status == ISOLET_E_NOMEM)
        return fail_nomem();
    if (status != ISOLET_OK) {
        bool is_long = guest->exchange.reply.size > guest->spine.limits.message + sizeof "[{},null]";
        status = report_crash(guest, is_long ? too_long : "its reply is not the JSON that it should be", run);
    } else if (yyjson_obj_get(ending.status, "type")) {
        report_exception(&ending, run);
    } else if (ending.has_repeats) {
        run_set_error(run, ISOLET_OUTCOME_EXCEPTION, LITERAL("ValueError"), LITERAL(REPEATS),
                      LITERAL("ValueError: " REPEATS "\n"));
    } else {
        run->value = buffer_copy(ending.value);
        run->result.value_is_repr = is_set(&ending, "repr");
    }
    yyjson_doc_free(ending.doc);
    return status;
}
