/* Passes the GIL between threads that are driving runs. Each needs it for microseconds at a time, and one
 * that sleeps on it takes far longer to wake. So a thread first spins while another has only just taken it.
 */
#include "native.h"

#include <stdatomic.h>
#include <time.h>

static const double SHORT_TURN = 100e-6;

/* When the thread that has the GIL, or is about to, should be done with it. Only a hint. */
static _Atomic double free_at;

double monotonic(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

PyThreadState *gil_release(void)
{
    PyThreadState *state = PyEval_SaveThread();
    atomic_store_explicit(&free_at, 0, memory_order_relaxed);
    return state;
}

void gil_take(PyThreadState *state)
{
    double now = monotonic();
    double give_up_at = now + SHORT_TURN;
    while (now < give_up_at && now < atomic_load_explicit(&free_at, memory_order_relaxed))
        now = monotonic();
    atomic_store_explicit(&free_at, now + SHORT_TURN, memory_order_relaxed);
    PyEval_RestoreThread(state);
}
