/* The helper isolet-worker. It maps its channel and its image, confines itself, and then carries out its
 * host's orders (see worker/orders.h), with a thread for each lane. It keeps instances of the Python guest or
 * runs compiled programs, but never both. */
#include "engine/runtime.h"
#include "os/confine.h"
#include "program/yuyan.h"
#include "session/guest/spine.h"
#include "wasi/abi.h"
#include "worker/remote.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* How long a lane keeps the clock ticking while no order comes. */
#define LINGER (20 * MILLISECOND)

enum { IMPORTS_MAX = 64, MODULES_MAX = 2 };

static isolet_engine engine = {.references = 1};
static const char *layers;
static const char *unfit; /* why it must not run a guest, or NULL */

struct answer {
    struct report report;
    struct buffer bytes;     /* with room for the report at its start */
    struct lodger *finished; /* to be released once the host has its reply */
};

/* ---- Instances of the Python guest ---- */

struct lodger {
    struct instance *instance;
    struct meter meter;
    struct report *report; /* of the poll in progress */
};

/* Each is like the import of the same number, but only notes its call for the host. */
static struct import stubs[IMPORTS_MAX];

static int32_t note_call(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct report *report = ((struct lodger *)isolate->owner)->report;
    report->import = (uint64_t)(isolate->import - stubs);
    for (size_t i = 0; isolate->import->type[i] != ':'; i++)
        report->values[i] = (uint64_t)arguments[i].i64;
    isolate_block(isolate);
    return 0;
}

static const struct import_module *const *make_stubs(void)
{
    static struct import_module modules[MODULES_MAX];
    static const struct import_module *list[MODULES_MAX + 1];
    struct import *stub = stubs;
    for (size_t i = 0; spine_modules[i]; i++) {
        modules[i] = (struct import_module){spine_modules[i]->name, stub, spine_modules[i]->count};
        list[i] = &modules[i];
        if (stub + modules[i].count > stubs + IMPORTS_MAX)
            abort();
        for (const struct import *real = spine_modules[i]->imports;
             stub < modules[i].imports + modules[i].count; real++)
            *stub++ = (struct import){real->name, real->type, note_call, true};
    }
    return list;
}

static const char *put_window(struct isolate *isolate, uint32_t pointer, uint64_t size, struct buffer *out)
{
    const char *bytes = out->size + size + 32 <= WINDOWS_MAX ? isolate_read(isolate, pointer, size) : NULL;
    if (bytes) {
        buffer_put_number(out, pointer);
        buffer_put_field(out, (isolet_bytes){bytes, size});
    }
    return bytes;
}

static void put_arguments(struct isolate *isolate, const uint64_t *values, struct buffer *out)
{
    for (const char *type = isolate->import->type; *type != ':'; type++, values++) {
        struct abi_iovec piece;
        if (!strchr("svV", *type))
            continue;
        const char *list =
            put_window(isolate, (uint32_t)values[0], values[1] * (*type == 's' ? 1 : sizeof piece), out);
        for (size_t i = 0; list && *type == 'V' && i < values[1]; i++) {
            memcpy(&piece, list + i * sizeof piece, sizeof piece);
            put_window(isolate, piece.pointer, piece.size, out);
        }
    }
}

static void poll_lodger(struct lodger *lodger, bool is_last, struct answer *answer)
{
    struct instance *instance = lodger->instance;
    struct isolate *isolate = &instance->isolate;
    struct report *report = lodger->report = &answer->report;
    isolet_run run = RUN_BARE(FOREVER);
    lodger->meter.used = 0;
    do
        report->state = run_poll(&run, isolate, &lodger->meter);
    while (report->state == ISOLATE_RETURNED && delivery_go_on(instance));
    report->cpu = (uint64_t)lodger->meter.used;
    if (report->state == ISOLATE_BLOCKED)
        put_arguments(isolate, report->values, &answer->bytes);
    if (report->state == ISOLATE_TRAPPED)
        isolate_describe_trap(isolate, &answer->bytes);
    if (report->state != ISOLATE_RETURNED)
        return;
    report->values[0] = (uint64_t)isolate->result.of.i64;
    report->values[1] = isolate->result.kind;
    report->values[2] = instance->calling == instance->delivery.entry ? instance->request_at : 0;
    if (instance->calling == EXPORT_EXECUTE &&
        put_window(isolate, (uint32_t)report->values[0], report->values[0] >> 32, &answer->bytes) &&
        is_last && !engine.pool->verify)
        answer->finished = lodger;
}

static isolet_status release(struct lodger *lodger)
{
    struct instance *instance = lodger->instance;
    free(lodger);
    return engine.pool->lender->release(engine.pool, instance);
}

static isolet_status acquire(const struct order *order, isolet_bytes pages, struct report *report)
{
    struct lodger *lodger = calloc(1, sizeof *lodger);
    isolet_status status = lodger ? engine.pool->lender->acquire(engine.pool, (enum slot_content)order->a,
                                                                 pages, order->b, &lodger->instance)
                                  : fail_nomem();
    if (status != ISOLET_OK) {
        free(lodger);
        return status;
    }
    lodger->instance->isolate.owner = lodger;
    report->memory = lodger->instance->slot.size;
    report->handle = (uintptr_t)lodger;
    return ISOLET_OK;
}

static isolet_status serve_lodger(struct lodger *lodger, const struct order *order, isolet_bytes bytes,
                                  struct answer *answer)
{
    struct instance *instance = lodger->instance;
    struct slot *slot = &instance->slot;
    if (order->kind == ORDER_RELEASE)
        return release(lodger);
    if (order->kind != ORDER_PARK)
        slot_unpark(slot);
    switch (order->kind) {
    case ORDER_WRITE:
        isolate_write(&instance->isolate, (uint32_t)order->a, bytes.data, bytes.size);
        break;
    case ORDER_CALL:
        instance_call(instance, (enum guest_export)order->a, (uint32_t)order->b, (uint32_t)(order->b >> 32));
        break;
    case ORDER_SEND: {
        struct buffer request = buffer_copy(bytes);
        TRY(buffer_check(&request, "the request"));
        delivery_begin(instance, (enum guest_export)order->a, &request, order->b);
        break;
    }
    case ORDER_WAKE:
        isolate_wake(&instance->isolate, (int32_t)order->a);
        break;
    case ORDER_POLL:
        slot->limit = order->b;
        slot->was_refused = false;
        poll_lodger(lodger, order->a, answer);
        answer->report.memory = slot->size;
        answer->report.flags = (slot->was_refused ? REPORT_REFUSED : 0) |
                               (slot->is_starved ? REPORT_STARVED : 0) |
                               (answer->finished ? REPORT_RELEASED : 0);
        break;
    case ORDER_READ:
        buffer_put(&answer->bytes, slot->base + order->a, order->b);
        break;
    case ORDER_PARK:
        slot_park(slot);
        break;
    default:
        slot_save(slot, &answer->bytes);
    }
    return ISOLET_OK;
}

/* ---- Compiled programs ---- */

static struct linkage linkage;
static void
    *programs; /* a tree, by their numbers, under LOCK_PROGRAMS. The host unloads none that has a run */

static int compare_numbers(const void *left, const void *right)
{
    uint64_t a = ((const struct program *)left)->number;
    uint64_t b = ((const struct program *)right)->number;
    return (a > b) - (a < b);
}

static void discard(struct program *program)
{
    program->number = 0;
    program_clear(program);
    free(program);
}

static struct program *find_program(uint64_t number, bool takes_out)
{
    const struct program key = {.number = number};
    lock_take(LOCK_PROGRAMS);
    struct program **place = tfind(&key, &programs, compare_numbers);
    struct program *found = place ? *place : NULL;
    if (takes_out)
        tdelete(&key, &programs, compare_numbers);
    lock_release(LOCK_PROGRAMS);
    return found;
}

/* Two lanes may be loading the same program. */
static isolet_status load(const struct order *order, isolet_bytes code)
{
    struct program *program = malloc(sizeof *program);
    if (!program)
        return fail_nomem();
    *program = (struct program){.number = order->a,
                                .module_size = order->b >> TRAIT_BITS,
                                .has_empty_memory = order->b & TRAIT_EMPTY_MEMORY};
    isolet_status status =
        program_load(program, &linkage, code, order->b & TRAIT_MAY_BRIDGE ? bridge_compile : NULL);
    lock_take(LOCK_PROGRAMS);
    struct program **place = status == ISOLET_OK ? tsearch(program, &programs, compare_numbers) : NULL;
    bool is_kept = place && *place == program;
    lock_release(LOCK_PROGRAMS);
    if (!is_kept)
        discard(program);
    return status ?: place ? ISOLET_OK : fail_nomem();
}

static isolet_status serve_program(const struct order *order, isolet_bytes bytes, struct answer *answer)
{
    isolet_run *run = (isolet_run *)(uintptr_t)order->handle;
    struct program *program = run ? NULL : find_program(order->a, order->kind == ORDER_UNLOAD);
    if (order->kind == ORDER_LOAD)
        return load(order, bytes);
    if (order->kind == ORDER_UNLOAD && program)
        discard(program);
    if (order->kind == ORDER_START && program) {
        TRY(relay_serve_start(&engine, order->b, bytes, &run));
        ((struct execution *)run)->given = program;
        answer->report.handle = (uintptr_t)run;
    }
    if (order->kind == ORDER_STEP && run) {
        if (order->b)
            isolet_run_cancel(run);
        TRY(relay_serve_step(run, &answer->report, &answer->bytes));
        TRY(buffer_check(&answer->bytes, "the result"));
        answer->report.memory = run->done ? run->stats.memory : ((struct execution *)run)->arenas.used;
    }
    if (order->kind == ORDER_FREE || (run && run->done))
        isolet_run_free(run);
    return ISOLET_OK;
}

/* ---- Lanes ---- */

static isolet_status serve_order(const struct order *order, isolet_bytes bytes, struct answer *answer)
{
    if (unfit) {
        answer->report.flags = REPORT_UNFIT;
        return fail(ISOLET_E_SYSTEM, "%s", unfit);
    }
    if (order->kind == ORDER_DESCRIBE) {
        answer->report.flags = engine.pool && !engine.pool->lacks_scan ? REPORT_RESETS : 0;
        buffer_put_bytes(&answer->bytes, bytes_from(layers));
        return ISOLET_OK;
    }
    if (order->kind == ORDER_ACQUIRE)
        return acquire(order, bytes, &answer->report);
    return order->kind >= ORDER_LOAD
               ? serve_program(order, bytes, answer)
               : serve_lodger((struct lodger *)(uintptr_t)(order->handle ?: answer->report.handle), order,
                              bytes, answer);
}

static void serve_request(isolet_bytes request, struct answer *answer)
{
    isolet_status status = ISOLET_OK;
    answer->report = (struct report){0};
    buffer_extend(&answer->bytes, sizeof answer->report);
    for (struct reader orders = {request, false}; orders.rest.size && status == ISOLET_OK;) {
        struct order order;
        memcpy(&order, reader_take(&orders, sizeof order).data, sizeof order);
        status = serve_order(&order, reader_take(&orders, order.size), answer);
    }
    answer->report.status = status ?: buffer_check(&answer->bytes, "a worker's reply");
    if (answer->report.status) {
        buffer_truncate(&answer->bytes, sizeof answer->report);
        buffer_put_bytes(&answer->bytes, bytes_from(error_last()));
    }
    if (!answer->bytes.data)
        abort();
    memcpy(answer->bytes.data, &answer->report, sizeof answer->report);
}

/* Entering the runtime for each order would take several system calls. */
static bool rest(struct lane *lane)
{
    if (lane->nap == LINGER)
        runtime_leave();
    lane->nap = FOREVER;
    return true;
}

/* No run's data stays in a buffer that is large enough to hold much of it. */
static void reuse(struct buffer *buffer)
{
    if (buffer->capacity > LANE_BYTES)
        buffer_clear(buffer);
    buffer_truncate(buffer, 0);
}

static void *serve_lane(void *shared)
{
    struct lane lane = {.shared = shared, .side = SIDE_WORKER, .waits_on = rest, .nap = FOREVER};
    struct buffer request = TRUSTED_BUFFER;
    struct answer answer = {.bytes = TRUSTED_BUFFER};
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    while (lane_receive(&lane, &request) && (lane.nap == LINGER || runtime_enter() == ISOLET_OK)) {
        lane.nap = LINGER;
        serve_request(buffer_bytes(&request), &answer);
        reuse(&request);
        lane_send(&lane, buffer_bytes(&answer.bytes));
        reuse(&answer.bytes);
        if (answer.finished)
            release(answer.finished);
        answer.finished = NULL;
    }
    _exit(1);
}

/* ---- Starting ---- */

static isolet_status open_guest(const struct worker_setup *setup)
{
    isolet_engine_options options = {.restore = (isolet_restore)setup->restore,
                                     .verify = setup->verify,
                                     .program_cache = setup->program_cache};
    struct image image = {.file.descriptor = WORKER_IMAGE};
    char code[PATH_MAX];
    void *bytes = mmap(NULL, setup->image_size, PROT_READ, MAP_PRIVATE, WORKER_IMAGE, 0);
    if (bytes == MAP_FAILED)
        return fail(ISOLET_E_NOMEM, "a worker cannot map the image: %m");
    image.file.bytes = (isolet_bytes){bytes, setup->image_size};
    TRY(image_parse(&image, image.file.bytes));
    os_descriptor_path(WORKER_CODE, code);
    TRY(pool_new(&options, make_stubs(), &image, code, &engine.pool));
    os_scan_prepare();
    return ISOLET_OK;
}

static isolet_status prepare(struct worker_setup setup)
{
    if (setup.version != ORDERS_VERSION)
        return fail(ISOLET_E_SYSTEM, "the installed worker is of another release of Isolet than its host");
    TRY(setup.image_size ? open_guest(&setup) : ISOLET_OK);
    return confine(CONFINE_WORKER, NULL, &layers);
}

int main(void)
{
    struct channel *channel =
        mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, WORKER_CHANNEL, 0);
    if (channel == MAP_FAILED || close(WORKER_CHANNEL) != 0 || chdir("/") != 0 ||
        !os_serve_host(WORKER_LIFELINE))
        return 1;
    if (prepare(channel->setup) != ISOLET_OK)
        unfit = error_last(); /* this thread sets no other */
    for (unsigned started = 0;; started++) {
        while (channel->lanes_wanted <= started)
            os_shared_sleep(&channel->lanes_wanted, started, FOREVER);
        if (!runtime_spawn(serve_lane, &channel->lanes[started]))
            return 1;
    }
}
