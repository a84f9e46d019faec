/* An instance of the Python guest that lives in a worker. Only its code and its memory are there. Each call
 * of an import comes here and is served by the same function as in one process, so files, tools, limits and
 * the journal never leave the host. To the rest of the library, a worker that has been taken over is a
 * hostile guest.
 *
 * An exchange with the worker takes a third as long as a fresh run, so orders wait in `request` until one
 * needs a reply. A run then takes one exchange, and one more for each import and each tick. */
#include "worker/remote.h"

#include "engine/runtime.h"
#include "wasm/code.h"
#include "worker/workers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* No limit is looked at during an import, and one may read memory a thousand times. */
#define STALL_MAX (10 * SECOND)

enum {
    /* The most isolates that one worker's end can cost. */
    WORKER_CAPACITY = 256,
    TRAP_MAX = 1024,
};

struct remote {
    struct instance instance; /* first. Its slot has no memory, but has the size, the limit and the flags */
    const struct pool *pool;
    struct worker *worker; /* NULL until the first exchange */
    uint64_t handle;       /* 0 before that, and once it has been released */
    bool found_none;       /* no worker could be had */
    struct buffer request;
    struct reply reply;   /* to the latest poll */
    struct buffer lent;   /* pointers to what `read` and `room` have allocated */
    wasmtime_val_t woken; /* what the import is to return */
    bool is_in_import;
    int64_t waited; /* for its memory, in the latest import */
};

const struct import *import_numbered(const struct import_module *const *modules, uint64_t number)
{
    for (; *modules; number -= (*modules++)->count)
        if (number < (*modules)->count)
            return &(*modules)->imports[number];
    return NULL;
}

static void order(struct remote *remote, enum order_kind kind, uint64_t a, uint64_t b, isolet_bytes bytes)
{
    order_put(&remote->request, (struct order){.kind = kind, .handle = remote->handle, .a = a, .b = b},
              bytes);
}

static isolet_status ask_first(struct remote *remote, bool runs_guest)
{
    isolet_status status = buffer_check(&remote->request, "the request")
                               ?: workers_ask_any(remote->pool->workers, buffer_bytes(&remote->request),
                                                  runs_guest, &remote->reply, &remote->worker);
    buffer_clear(&remote->request);
    remote->handle = remote->reply.report.handle;
    remote->found_none = !remote->worker;
    return status;
}

/* Orders that were lost for want of memory leave the guest in an unknown state. */
static isolet_status ask(struct remote *remote, size_t most, struct reply *reply)
{
    if (remote->instance.slot.is_starved)
        return fail_nomem();
    isolet_status status =
        remote->worker ? worker_ask(remote->worker, &remote->request, most, reply) : ask_first(remote, true);
    remote->instance.slot.is_starved = status == ISOLET_E_NOMEM;
    return status;
}

/* ---- Its memory ---- */

static struct guest_memory memory_of(struct isolate *isolate)
{
    return (struct guest_memory){NULL, ((struct remote *)isolate)->instance.slot.size};
}

/* Takes `block`, which may be NULL, and keeps it until the guest runs again. */
static bool lend(struct remote *remote, void *block)
{
    buffer_put(&remote->lent, (const void *)&block, sizeof block);
    if (remote->lent.status)
        free(block);
    remote->instance.slot.is_starved |= !block || remote->lent.status;
    return block && !remote->lent.status;
}

static void take_back(struct remote *remote)
{
    FOR_EACH (void *, block, remote->lent)
        free(*block);
    buffer_truncate(&remote->lent, 0);
}

static const void *read_memory(struct isolate *isolate, uint32_t pointer, size_t size)
{
    struct remote *remote = (struct remote *)isolate;
    for (struct reader windows = {remote->reply.bytes, false};
         size && windows.rest.size && !windows.failed;) {
        uint64_t within = pointer - reader_number(&windows);
        isolet_bytes window = reader_field(&windows);
        if (within <= window.size && size <= window.size - within)
            return window.data + within;
    }
    if (size == 0)
        return "";
    struct reply reply = {0};
    order(remote, ORDER_READ, pointer, size, LITERAL(""));
    int64_t start = time_now();
    bool is_stalling = remote->waited > STALL_MAX;
    isolet_status status = is_stalling ? ISOLET_E_SYSTEM : ask(remote, size, &reply);
    remote->waited += time_now() - start;
    if (status == ISOLET_OK && reply.bytes.size == size)
        return lend(remote, reply.storage.data) ? reply.bytes.data : NULL;
    if (status != ISOLET_E_NOMEM)
        worker_distrust(remote->worker);
    buffer_clear(&reply.storage);
    return NULL;
}

static void *make_room(struct isolate *isolate, size_t size)
{
    void *room = malloc(size + 1);
    return lend((struct remote *)isolate, room) ? room : NULL;
}

static void write_memory(struct isolate *isolate, uint32_t pointer, const void *data, size_t size)
{
    order((struct remote *)isolate, ORDER_WRITE, pointer, 0, (isolet_bytes){data, size});
}

/* Memory only grows, and only as far as its limit. */
static bool follow_slot(struct slot *slot, const struct report *report)
{
    bool is_allowed =
        report->memory <= size_min(slot->limit, GUEST_MEMORY_MAX) && report->memory > slot->size;
    slot->was_refused |= report->flags & REPORT_REFUSED;
    slot->is_starved |= report->flags & REPORT_STARVED;
    slot->size = is_allowed ? report->memory : slot->size;
    return slot->size == report->memory;
}

/* ---- Running it ---- */

static bool serve_import(struct remote *remote)
{
    struct isolate *isolate = &remote->instance.isolate;
    const struct import *import = import_numbered(remote->pool->modules, remote->reply.report.import);
    if (!import)
        return false;
    wasmtime_val_raw_t arguments[ISOLATE_ARGUMENTS_MAX];
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i].i64 = (int64_t)remote->reply.report.values[i];
    int64_t start = time_now();
    remote->waited = 0;
    remote->woken.of.i32 = import->function(isolate, arguments);
    isolate->cpu_here += time_now() - start - remote->waited;
    remote->is_in_import = true;
    isolate->blocked_result = isolate->blocked ? &remote->woken : NULL;
    take_back(remote);
    return true;
}

/* One exchange. ISOLATE_BLOCKED means that an import has been served. */
static enum isolate_state run_on(struct remote *remote)
{
    struct isolate *isolate = &remote->instance.isolate;
    const struct report *report = &remote->reply.report;
    if (remote->is_in_import)
        order(remote, ORDER_WAKE, (uint32_t)remote->woken.of.i32, 0, LITERAL(""));
    remote->is_in_import = false;
    order(remote, ORDER_POLL, remote->instance.is_last, remote->instance.slot.limit, LITERAL(""));
    if (remote->reply.storage.capacity > PAGE)
        buffer_clear(&remote->reply.storage);
    isolet_status status = ask(remote, WINDOWS_MAX, &remote->reply);
    if (status == ISOLET_E_NOMEM || remote->found_none)
        return ISOLATE_ABORTED;
    if (report->flags & REPORT_RELEASED)
        remote->handle = 0;
    if (report->state == ISOLATE_RETURNED && report->values[2])
        remote->instance.request_at = (uint32_t)report->values[2];
    isolate->cpu_elsewhere += (int64_t)size_min(report->cpu, 100 * SECOND);
    isolate->result =
        (wasmtime_val_t){.kind = (wasmtime_valkind_t)report->values[1], .of.i64 = (int64_t)report->values[0]};
    if (status == ISOLET_OK && report->state <= ISOLATE_TRAPPED && report->state != ISOLATE_ABORTED &&
        follow_slot(&remote->instance.slot, report) &&
        (report->state != ISOLATE_BLOCKED || serve_import(remote)))
        return isolate->aborted ? ISOLATE_ABORTED : (enum isolate_state)report->state;
    worker_distrust(remote->worker);
    return ISOLATE_ABORTED;
}

/* The worker's clock interrupts the guest, but the host does not rely on that. */
static enum isolate_state poll_remote(struct isolate *isolate)
{
    struct remote *remote = (struct remote *)isolate;
    take_back(remote);
    isolate->cpu_elsewhere = isolate->cpu_here = remote->waited = 0;
    for (int64_t end = time_now() + TICK; !isolate->blocked;) {
        enum isolate_state state = run_on(remote);
        if (state != ISOLATE_BLOCKED)
            return state;
        if (!isolate->blocked && time_now() >= end)
            return ISOLATE_INTERRUPTED;
    }
    return ISOLATE_BLOCKED;
}

static void describe_trap(const struct isolate *isolate, struct buffer *out)
{
    isolet_bytes cause = ((const struct remote *)isolate)->reply.bytes;
    buffer_put_lossy(out, (isolet_bytes){cause.data ?: "", size_min(cause.size, TRAP_MAX)});
}

/* ---- Lending it ---- */

static void forget(struct remote *remote)
{
    take_back(remote);
    buffer_clear(&remote->lent);
    buffer_clear(&remote->reply.storage);
    remote->reply.bytes = LITERAL("");
}

static isolet_status release(struct pool *pool, struct instance *instance)
{
    struct remote *remote = (struct remote *)instance;
    isolet_status status = ISOLET_OK;
    if (remote->worker) {
        if (remote->handle && !worker_loss(remote->worker))
            status =
                worker_tell(remote->worker, (struct order){.kind = ORDER_RELEASE, .handle = remote->handle});
        worker_leave(remote->worker);
    }
    pool->in_use--;
    forget(remote);
    buffer_clear(&remote->request);
    free(remote);
    return status == ISOLET_E_VERIFY ? status : ISOLET_OK;
}

static isolet_status acquire(struct pool *pool, enum slot_content content, isolet_bytes pages,
                             uint64_t memory_limit, struct instance **out)
{
    static const struct isolate_host host = {memory_of,   poll_remote, describe_trap,
                                             read_memory, make_room,   write_memory};
    struct remote *remote = calloc(1, sizeof *remote);
    if (!remote)
        return fail_nomem();
    pool->in_use++;
    remote->pool = pool;
    remote->instance.isolate.host = &host;
    remote->instance.slot =
        (struct slot){.image = &pool->image,
                      .content = content,
                      .size = content == SLOT_BLANK ? pool->image.module_memory : pool->image.memory_size,
                      .limit = memory_limit};
    remote->request = remote->lent = TRUSTED_BUFFER;
    order(remote, ORDER_ACQUIRE, content, memory_limit, pages);
    remote->reply.bytes = LITERAL("");
    /* Only a plain instance can wait for its first poll, since only it can fail for nothing but memory. */
    bool waits = !pages.size && content == SLOT_MAPPED && !pool->verify;
    isolet_status status = waits ? ISOLET_OK : ask_first(remote, false);
    if (status == ISOLET_OK && !waits && !follow_slot(&remote->instance.slot, &remote->reply.report))
        status = worker_distrust(remote->worker);
    if (status == ISOLET_OK)
        *out = &remote->instance;
    else
        release(pool, &remote->instance);
    return status;
}

static void call(struct instance *instance, enum guest_export export, uint32_t a, uint32_t b)
{
    order((struct remote *)instance, ORDER_CALL, export, (uint64_t)b << 32 | a, LITERAL(""));
}

static void send_request(struct instance *instance, enum guest_export entry, struct buffer *request,
                         size_t split)
{
    order((struct remote *)instance, ORDER_SEND, entry, split, buffer_bytes(request));
    buffer_clear(request);
}

/* The worker has seen to that. */
static bool go_on(struct instance *instance)
{
    (void)instance;
    return false;
}

static void park(struct instance *instance)
{
    struct remote *remote = (struct remote *)instance;
    if (remote->handle)
        worker_tell(remote->worker, (struct order){.kind = ORDER_PARK, .handle = remote->handle});
    forget(remote);
}

/* Whoever loads the pages checks them, as those of any saved state. */
static isolet_status save(struct instance *instance, struct buffer *out)
{
    struct remote *remote = (struct remote *)instance;
    struct reply reply = {0};
    TRY(remote->worker ? ISOLET_OK : ask_first(remote, false));
    order(remote, ORDER_SAVE, 0, 0, LITERAL(""));
    isolet_status status =
        worker_ask(remote->worker, &remote->request, instance->slot.size + instance->slot.size / 512, &reply);
    if (status == ISOLET_OK && reply.bytes.size == 0)
        status = worker_distrust(remote->worker);
    if (status == ISOLET_OK)
        buffer_put_bytes(out, reply.bytes);
    buffer_clear(&reply.storage);
    return status;
}

static const char *loss(struct instance *instance, bool asks)
{
    struct worker *worker = ((struct remote *)instance)->worker;
    if (!worker)
        return ((struct remote *)instance)->found_none ? "no worker process could be started for it" : NULL;
    if (asks && !worker_loss(worker))
        worker_tell(worker, (struct order){.kind = ORDER_DESCRIBE});
    return worker_loss(worker);
}

/* ---- The pool ---- */

/* A descriptor, so that a worker that starts after an upgrade still gets the code of this image. */
static isolet_status open_code(const struct blueprint *blueprint, int *out)
{
    *out = open(blueprint->code_path, O_RDONLY | O_CLOEXEC);
    if (*out >= 0)
        return ISOLET_OK;
    wasm_byte_vec_t code;
    TRY(check_wasmtime(wasmtime_module_serialize(blueprint->module, &code), ISOLET_E_SYSTEM,
                       "cannot copy the guest's code"));
    *out = os_memory_file(code.size, code.data);
    isolet_status status = *out >= 0 ? ISOLET_OK : fail(ISOLET_E_SYSTEM, "cannot share the guest's code: %m");
    wasm_byte_vec_delete(&code);
    return status;
}

isolet_status remote_begin(struct pool *pool, uint64_t program_cache)
{
    static const struct lender lender = {acquire, release, call, send_request, go_on, park, save, loss};
    static const struct order describe = {.kind = ORDER_DESCRIBE};
    const struct worker_setup setup = {.image_size = pool->image.file.bytes.size,
                                       .restore = pool->restore,
                                       .verify = pool->verify,
                                       .program_cache = program_cache};
    struct reply reply = {0};
    struct worker *worker = NULL;
    TRY(open_code(&pool->blueprint, &pool->code));
    isolet_status status =
        workers_new(setup, pool->image.file.descriptor, pool->code, WORKER_CAPACITY, &pool->workers);
    if (status != ISOLET_OK) {
        close(pool->code);
        return status;
    }
    status = workers_ask_any(pool->workers, (isolet_bytes){(const char *)&describe, sizeof describe}, false,
                             &reply, &worker);
    if (status == ISOLET_OK) /* it has run no guest yet, so it can be believed */
        memcpy(pool->confinement, reply.bytes.data, size_min(reply.bytes.size, sizeof pool->confinement - 1));
    if (worker)
        worker_leave(worker);
    buffer_clear(&reply.storage);
    if (status != ISOLET_OK)
        return fail(status, "cannot isolate guests in processes: %s", error_last());
    pool->lender = &lender;
    pool->lacks_scan = !(reply.report.flags & REPORT_RESETS);
    pool->info.isolation = pool->fallback_info.isolation = ISOLET_ISOLATION_PROCESS;
    pool->info.confinement = pool->fallback_info.confinement = pool->confinement;
    return ISOLET_OK;
}

void remote_end(struct pool *pool)
{
    if (!pool || !pool->workers)
        return;
    workers_free(pool->workers);
    close(pool->code);
}
