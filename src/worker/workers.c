/* Starts workers, talks to them and ends them. A worker has a thread for each of the host's that is talking
 * to it at the moment. It is *lost* when it dies, hangs or breaks the rules, and is then killed, and given no
 * more users.
 *
 * Its lifeline is a pipe that carries no message. The kernel kills the worker when the host's end closes,
 * and tells the host when the worker's has. */
#include "worker/workers.h"

#include "os/helper.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAP (20 * MILLISECOND)
/* Runs tend to come in waves, so a worker that is not needed now stays for this long. */
#define LINGER SECOND

enum {
    /* Ten seconds. A guest comes back at every tick, unless one instruction fills gigabytes. */
    NAPS_MAX = 500,
    TRIES_MAX = 3,
    MESSAGE_MAX = 2048,
};

static const char ended[] = "its worker process ended", hung[] = "its worker process stopped answering",
                  broke[] = "its worker process broke the protocol",
                  forked[] = "its worker process belongs to the process that this one was forked from";

struct workers {
    struct worker_setup setup;
    int image, code;
    size_t capacity;
};

struct host_lane {
    struct lane lane; /* first */
    struct worker *worker;
    unsigned naps;
    atomic_bool is_taken;
};

struct worker {
    const struct workers *set;
    pid_t process, host;
    int lifeline;
    struct channel *channel;
    _Atomic(const char *) loss;
    size_t users; /* this and the next two are under LOCK_WORKERS */
    int64_t used;
    struct worker *next;
    struct host_lane lanes[LANES_MAX];
};

static struct worker *all; /* of every set, the oldest first */

/* ---- Losing a worker ---- */

static bool has_ended(const struct worker *worker)
{
    return poll(&(struct pollfd){.fd = worker->lifeline}, 1, 0) > 0;
}

/* A host that has since become another user may not signal it, but a byte on the lifeline kills it too. */
static void end(struct worker *worker, const char *why)
{
    const char *none = NULL;
    if (!atomic_compare_exchange_strong(&worker->loss, &none, why) || !worker->process ||
        worker->host != getpid())
        return;
    if (kill(worker->process, 0) != 0 && errno == EPERM && !has_ended(worker))
        (void)!write(worker->lifeline, "", 1);
    helper_end(worker->process);
}

static isolet_status lose(struct worker *worker, const char *why)
{
    end(worker, why);
    return fail(ISOLET_E_SYSTEM, "the guest is lost: %s", worker->loss);
}

isolet_status worker_distrust(struct worker *worker)
{
    return lose(worker, broke);
}

const char *worker_loss(const struct worker *worker)
{
    return worker->loss;
}

/* A child's copy of a lifeline would keep the worker alive after its host. */
static void after_fork_in_child(void)
{
    for (struct worker *worker = all; worker; worker = worker->next) {
        worker->loss = worker->loss ?: forked;
        if (worker->lifeline >= 0)
            close(worker->lifeline);
        worker->lifeline = -1;
    }
}

__attribute__((constructor)) static void leave_workers_after_fork(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static bool waits_on(struct lane *lane)
{
    struct host_lane *ours = (struct host_lane *)lane;
    if (has_ended(ours->worker))
        lose(ours->worker, ended);
    if (++ours->naps > NAPS_MAX)
        lose(ours->worker, hung);
    return !ours->worker->loss;
}

/* ---- Starting and ending one ---- */

static void destroy(struct worker *worker)
{
    end(worker, ended);
    if (worker->lifeline >= 0)
        close(worker->lifeline);
    if (worker->channel)
        munmap(worker->channel, sizeof *worker->channel);
    free(worker);
}

static isolet_status spawn(struct worker *worker, int memory, int lifeline)
{
    void *shared = mmap(NULL, sizeof *worker->channel, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (shared == MAP_FAILED)
        return fail(ISOLET_E_NOMEM, "cannot map the channel to a worker: %m");
    worker->channel = shared;
    worker->channel->setup = worker->set->setup;
    worker->channel->setup.version = ORDERS_VERSION;
    for (size_t i = 0; i < LANES_MAX; i++)
        worker->lanes[i] = (struct host_lane){.lane = {.shared = &worker->channel->lanes[i],
                                                       .side = SIDE_HOST,
                                                       .waits_on = waits_on,
                                                       .nap = NAP},
                                              .worker = worker};
    const struct helper helper = {.name = "isolet-worker",
                                  .role = "the worker",
                                  .descriptors = {lifeline, worker->set->image, worker->set->code, memory},
                                  .descriptor_count = WORKER_DESCRIPTORS};
    return helper_start(&helper, &worker->process);
}

static isolet_status start(const struct workers *workers, struct worker **out)
{
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return fail_nomem();
    int ends[2] = {-1, -1};
    int memory = os_memory_file(sizeof *worker->channel, NULL);
    bool is_open = memory >= 0 && pipe2(ends, O_CLOEXEC) == 0;
    worker->set = workers;
    worker->host = getpid();
    worker->lifeline = ends[1];
    isolet_status status = is_open ? spawn(worker, memory, ends[0])
                                   : fail(ISOLET_E_SYSTEM, "cannot make the channel to a worker: %m");
    if (memory >= 0)
        close(memory);
    if (is_open)
        close(ends[0]);
    if (status == ISOLET_OK)
        *out = worker;
    else
        destroy(worker);
    return status;
}

/* ---- The set ---- */

isolet_status workers_new(struct worker_setup setup, int image, int code, size_t capacity,
                          struct workers **out)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return fail_nomem();
    **out = (struct workers){setup, image, code, capacity};
    return ISOLET_OK;
}

/* Whether another worker has ample room, so that this one need not stay. */
static bool is_spare(const struct worker *worker)
{
    if (time_now() - worker->used < LINGER)
        return false;
    for (const struct worker *other = all; other; other = other->next)
        if (other != worker && other->set == worker->set && !other->loss &&
            other->users < worker->set->capacity / 2)
            return true;
    return false;
}

/* Releases the lock, and ends the set's workers that have no users: all of them, or those that are not
 * needed. */
static void sweep(const struct workers *workers, bool takes_all)
{
    struct worker *doomed = NULL;
    for (struct worker **link = &all, *worker = NULL; (worker = *link);) {
        if (worker->set != workers ||
            !(takes_all || (!worker->users && (worker->loss || is_spare(worker))))) {
            link = &worker->next;
            continue;
        }
        *link = worker->next;
        worker->next = doomed;
        doomed = worker;
    }
    lock_release(LOCK_WORKERS);
    for (struct worker *next = NULL; doomed; doomed = next) {
        next = doomed->next;
        destroy(doomed);
    }
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    lock_take(LOCK_WORKERS);
    sweep(workers, true);
    free(workers);
}

size_t workers_list(const struct workers *workers, int *processes, size_t capacity)
{
    size_t count = 0;
    lock_take(LOCK_WORKERS);
    sweep(workers, false);
    lock_take(LOCK_WORKERS);
    for (const struct worker *worker = all; worker; worker = worker->next)
        if (worker->set == workers && !worker->loss && !has_ended(worker) && count++ < capacity)
            processes[count - 1] = worker->process;
    lock_release(LOCK_WORKERS);
    return count;
}

/* A worker is started under the lock, so that a crowd of threads starts only one, and no fork() copies its
 * ends. */
isolet_status workers_join(struct workers *workers, bool may_start, struct worker **out)
{
    lock_take(LOCK_WORKERS);
    struct worker **link = &all;
    while (*link && ((*link)->set != workers || (*link)->loss || (*link)->users >= workers->capacity))
        link = &(*link)->next;
    isolet_status status = *link || !may_start ? ISOLET_OK : start(workers, link);
    *out = *link;
    if (*out)
        (*out)->users++;
    lock_release(LOCK_WORKERS);
    return status;
}

void worker_leave(struct worker *worker)
{
    lock_take(LOCK_WORKERS);
    worker->users--;
    worker->used = time_now();
    sweep(worker->set, false);
}

/* ---- Talking ---- */

/* A thread keeps to its lane while it can, so that the same two threads meet. */
static struct host_lane *take_lane(struct worker *worker)
{
    static _Thread_local unsigned last;
    for (unsigned tries = 1; atomic_exchange(&worker->lanes[last].is_taken, true); tries++) {
        last = (tries - 1) % LANES_MAX;
        if (tries % LANES_MAX == 0)
            nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    /* The worker can write here too, so the tries are counted. */
    unsigned wanted = worker->channel->lanes_wanted;
    for (unsigned tries = 0; wanted <= last && tries < LANES_MAX; tries++)
        if (atomic_compare_exchange_strong(&worker->channel->lanes_wanted, &wanted, last + 1)) {
            os_shared_wake(&worker->channel->lanes_wanted);
            break;
        }
    worker->lanes[last].naps = 0;
    return &worker->lanes[last];
}

static isolet_status repeat_failure(struct worker *worker, const struct reply *reply)
{
    struct buffer message = TRUSTED_BUFFER;
    if (reply->report.status > ISOLET_E_SAVED)
        return worker_distrust(worker);
    if (reply->report.flags & REPORT_UNFIT)
        lose(worker, ended);
    buffer_put_lossy(&message, (isolet_bytes){reply->bytes.data, size_min(reply->bytes.size, MESSAGE_MAX)});
    error_set("%.*s", (int)message.size, buffer_bytes(&message).data);
    buffer_clear(&message);
    return (isolet_status)reply->report.status;
}

static isolet_status exchange(struct worker *worker, isolet_bytes request, size_t most, struct reply *reply)
{
    reply->report = (struct report){0};
    reply->bytes = LITERAL("");
    reply->was_read = false;
    buffer_truncate(&reply->storage, 0);
    reply->storage.ceiling = buffer_bound(most, 1, sizeof reply->report + MESSAGE_MAX);
    /* Not every way to fork runs the handler above. */
    if (worker->loss || worker->host != getpid())
        return lose(worker, forked);
    struct host_lane *ours = take_lane(worker);
    bool is_whole = lane_send(&ours->lane, request) && lane_receive(&ours->lane, &reply->storage);
    if (!is_whole || reply->storage.size < sizeof reply->report)
        lose(worker,
             reply->storage.status == ISOLET_E_NOMEM ? "the host had no memory for its reply" : broke);
    reply->was_read = is_whole || lane_was_read(&ours->lane);
    ours->is_taken = false;
    if (worker->loss)
        return reply->storage.status == ISOLET_E_NOMEM ? fail_nomem() : lose(worker, broke);
    memcpy(&reply->report, reply->storage.data, sizeof reply->report);
    reply->bytes = (isolet_bytes){reply->storage.data + sizeof reply->report,
                                  reply->storage.size - sizeof reply->report};
    return reply->report.status ? repeat_failure(worker, reply) : ISOLET_OK;
}

isolet_status worker_ask(struct worker *worker, struct buffer *request, size_t most, struct reply *reply)
{
    isolet_status status =
        request->status ? fail_nomem() : exchange(worker, buffer_bytes(request), most, reply);
    if (request->capacity > LANE_BYTES)
        buffer_clear(request);
    buffer_truncate(request, 0);
    return status;
}

isolet_status worker_tell(struct worker *worker, struct order order)
{
    /* Freeing must not fail for want of memory, so the reply has room here. */
    char room[sizeof(struct report) + MESSAGE_MAX + 1];
    struct reply reply = {.storage = {.data = room, .capacity = sizeof room - 1}};
    return exchange(worker, (isolet_bytes){(const char *)&order, sizeof order}, 0, &reply);
}

isolet_status workers_ask_any(struct workers *workers, isolet_bytes request, bool runs_guest,
                              struct reply *reply, struct worker **out)
{
    for (int tries = 1;; tries++) {
        TRY(workers_join(workers, true, out));
        isolet_status status = exchange(*out, request, WINDOWS_MAX, reply);
        if (status != ISOLET_E_SYSTEM || reply->report.status || (runs_guest && reply->was_read) ||
            tries == TRIES_MAX)
            return status;
        worker_leave(*out);
    }
}
