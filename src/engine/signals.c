#include "engine/signals.h"

#include "engine/isolate.h"
#include "engine/runtime.h"

#include <signal.h>

static struct fault {
    int number;
    struct sigaction wasmtime, displaced;
} faults[] = {{.number = SIGILL}, {.number = SIGSEGV}, {.number = SIGFPE}};

void signals_remember(void)
{
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (!faults[i].wasmtime.sa_sigaction)
            sigaction(faults[i].number, NULL, &faults[i].wasmtime);
}

/* A fault outside a guest goes to the displaced handler, but only once: that one may pass it back here. */
static void dispatch(int number, siginfo_t *info, void *context)
{
    struct fault *fault = faults;
    while (fault->number != number)
        fault++;
    if (isolate_current()) {
        fault->wasmtime.sa_sigaction(number, info, context);
        return;
    }
    sigaction(number, &fault->displaced, NULL);
    fault->displaced = fault->wasmtime;
    if (info->si_code <= 0) /* it was sent, so returning does not repeat it */
        (void)raise(number);
}

static bool is_displaced(const struct fault *fault, struct sigaction *current)
{
    sigaction(fault->number, NULL, current);
    return current->sa_sigaction != fault->wasmtime.sa_sigaction && current->sa_sigaction != dispatch;
}

/* Crash reporters set all of these signals together, so one of them tells of the rest. */
void signals_reclaim(void)
{
    struct sigaction current;
    if (!is_displaced(&faults[0], &current))
        return;
    runtime_lock();
    for (struct fault *fault = faults; fault < faults + COUNT_OF(faults); fault++) {
        if (!is_displaced(fault, &current))
            continue;
        struct sigaction ours = fault->wasmtime;
        ours.sa_sigaction = dispatch;
        fault->displaced = current;
        sigaction(fault->number, &ours, NULL);
    }
    runtime_unlock();
}
