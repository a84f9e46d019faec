/* Keeps our handler of fault signals ahead of the host's. Whenever we find a handler of the host's, we put a
 * *front* in its place: a function that offers a guest's fault to Wasmtime, and passes all else to the
 * handler behind it.
 *
 * A host may keep the handler that it replaces, to call it or to put it back, as Python's faulthandler does.
 * So a front must always stand for the same handler, and each handler gets a front of its own. If they shared
 * one, a handler that passed a fault on would get it back for ever. */
#include "engine/signals.h"

#include "base/base.h"
#include "engine/isolate.h"
#include "os/os.h"

#include <signal.h>

typedef void handler_fn(int number, siginfo_t *info, void *context);

static void handle_fault(size_t front, int number, siginfo_t *info, void *context);

#define EACH_FRONT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE_FRONT(n)                                                                                      \
    static void front_##n(int number, siginfo_t *info, void *context)                                        \
    {                                                                                                        \
        handle_fault(n, number, info, context);                                                              \
    }
#define NAME_FRONT(n) front_##n,
EACH_FRONT(DEFINE_FRONT)
static handler_fn *const fronts[] = {EACH_FRONT(NAME_FRONT)};

enum { FRONTS = COUNT_OF(fronts) };

static struct fault {
    int number;
    handler_fn *wasmtime;
    struct sigaction behind[FRONTS];
    size_t handlers; /* that the host has had */
} faults[] = {{.number = SIGILL}, {.number = SIGSEGV}, {.number = SIGFPE}};

static _Thread_local struct {
    bool has_entered, was_blocked;
    sigset_t hosts_mask;
} thread;

/* ---- When a signal arrives ---- */

static bool is_function(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/* Wasmtime passes what is not a trap to the handler that it replaced, which is this one. */
static void decline(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    info->si_signo = 0;
}

static bool take_trap(const struct fault *fault, siginfo_t info, void *context)
{
    const struct isolate *isolate = isolate_current();
    if (!isolate)
        return false;
    /* Another thread has just installed a crash reporter, which got the trap, put us back and raised it
     * again. When that returns, the guest repeats the fault, and it comes straight here. */
    if (os_signal_was_sent(&info))
        return !isolate->caller && os_signal_was_raised(&info);
    fault->wasmtime(fault->number, &info, context);
    return info.si_signo != 0;
}

static void handle_fault(size_t front, int number, siginfo_t *info, void *context)
{
    const struct fault *fault = faults;
    while (fault->number != number)
        fault++;
    /* A handler that has no details of its own may pass a fault on without any. */
    if (info && context && take_trap(fault, *info, context))
        return;
    const struct sigaction *host = &fault->behind[front];
    if (host->sa_handler == SIG_IGN && info && os_signal_was_sent(info))
        return;
    if (!is_function(host) || (host->sa_flags & SA_RESETHAND))
        (void)signal(number, SIG_DFL);
    /* Unlike a fault, a signal that was sent does not come again when its handler returns. */
    if (!is_function(host) && (!info || os_signal_was_sent(info)))
        (void)raise(number);
    else if (is_function(host) && (host->sa_flags & SA_SIGINFO))
        host->sa_sigaction(number, info, context);
    else if (is_function(host))
        host->sa_handler(number);
}

/* ---- Getting in front ---- */

/* FRONTS if it is none of them. */
static size_t find_front(const struct sigaction *action)
{
    size_t front = 0;
    while (front < FRONTS && fronts[front] != action->sa_sigaction)
        front++;
    return front;
}

static bool is_same(const struct sigaction *a, const struct sigaction *b)
{
    return a->sa_handler == b->sa_handler && a->sa_flags == b->sa_flags;
}

/* Once a host has had more handlers than there are fronts, the oldest gives its front up. */
static size_t front_for(struct fault *fault, const struct sigaction *host)
{
    size_t front = 0;
    while (front < FRONTS && front < fault->handlers && !is_same(&fault->behind[front], host))
        front++;
    if (front == FRONTS || front == fault->handlers)
        front = fault->handlers++ % FRONTS;
    fault->behind[front] = *host;
    return front;
}

/* A front takes on its handler's mask and flags, so the kernel sets that handler up as the host asked.
 * Without SA_ONSTACK a trap is handled on the guest's fiber, which keeps room for the host. */
static struct sigaction cover_for(struct fault *fault, const struct sigaction *found)
{
    size_t front = find_front(found);
    front = front < FRONTS ? front : front_for(fault, found);
    struct sigaction ours = fault->behind[front];
    ours.sa_sigaction = fronts[front];
    ours.sa_flags = (int)(((unsigned)ours.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
    return ours;
}

/* Puts our handler in front of the host's, and does so again if another thread changes that meanwhile. */
static void keep_covered(struct fault *fault)
{
    struct sigaction found;
    sigaction(fault->number, NULL, &found);
    if (find_front(&found) < FRONTS && (found.sa_flags & SA_SIGINFO)) /* signal() puts one back without it */
        return;
    lock_take(LOCK_SIGNALS);
    for (handler_fn *expected = found.sa_sigaction;;) {
        struct sigaction ours = cover_for(fault, &found);
        sigaction(fault->number, &ours, &found);
        if (found.sa_sigaction == expected)
            break;
        expected = ours.sa_sigaction;
    }
    lock_release(LOCK_SIGNALS);
}

/* A fault of another thread's in the meantime is declined, and so repeats until its handler is back. */
static wasm_engine_t *new_first_engine(wasm_config_t *config)
{
    const struct sigaction declining = {.sa_sigaction = decline, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    struct sigaction hosts[COUNT_OF(faults)];
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigaction(faults[i].number, &declining, &hosts[i]);
    wasm_engine_t *engine = wasm_engine_new_with_config(config);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct sigaction wasmtime;
        struct sigaction ours = cover_for(&faults[i], &hosts[i]);
        sigaction(faults[i].number, &ours, &wasmtime);
        faults[i].wasmtime = wasmtime.sa_sigaction;
    }
    return engine;
}

wasm_engine_t *signals_new_engine(wasm_config_t *config)
{
    lock_take(LOCK_SIGNALS);
    wasm_engine_t *engine =
        faults[0].wasmtime ? wasm_engine_new_with_config(config) : new_first_engine(config);
    lock_release(LOCK_SIGNALS);
    return engine;
}

void signals_enter(void)
{
    if (thread.has_entered)
        return;
    thread.has_entered = true;
    sigset_t numbers;
    sigemptyset(&numbers);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        keep_covered(&faults[i]);
        sigaddset(&numbers, faults[i].number);
    }
    /* The kernel kills a process for a fault that its thread blocks. */
    pthread_sigmask(SIG_UNBLOCK, &numbers, &thread.hosts_mask);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        thread.was_blocked |= sigismember(&thread.hosts_mask, faults[i].number);
}

void signals_leave(void)
{
    if (thread.was_blocked)
        pthread_sigmask(SIG_SETMASK, &thread.hosts_mask, NULL);
    thread.has_entered = thread.was_blocked = false;
}
