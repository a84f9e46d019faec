/* What a host and a worker say to each other. A request is a list of orders, each a struct and its bytes. The
 * reply is one report and its bytes, which are the last order's. The worker trusts the host. The host trusts
 * nothing that the worker says. */
#pragma once

#include "engine/isolate.h"

/* Raise it with any change here: a host that is running may find that a newer worker has been installed. */
enum { ORDERS_VERSION = 2 };

/* A worker's descriptors. It closes the last once it has mapped that. */
enum { WORKER_LIFELINE, WORKER_IMAGE, WORKER_CODE, WORKER_CHANNEL, WORKER_DESCRIPTORS };

enum order_kind {
    ORDER_DESCRIBE, /* reports the layers of its confinement */

    /* For an instance of the Python guest, which `handle` names; or if that is 0, an earlier order of the
       request. */
    ORDER_ACQUIRE, /* with the content `a`, the memory limit `b` and saved pages; reports the handle */
    ORDER_WRITE,   /* its bytes at the address `a` */
    ORDER_CALL,    /* the export `a`, with the halves of `b` */
    ORDER_SEND,    /* its bytes to the export `a`, but the first `b` of them to `prepare` */
    ORDER_WAKE,    /* the import returns `a` */
    ORDER_POLL,    /* under the memory limit `b`; reports windows on its memory, or the cause of a trap. With
                    * `a`, it is released once it has reported the whole reply of `execute` */
    ORDER_READ,    /* reports `b` bytes from the address `a` */
    ORDER_PARK,
    ORDER_SAVE, /* reports its pages */
    ORDER_RELEASE,

    /* For the compiled program that `a` names, and for a run of one, which `handle` names. */
    ORDER_LOAD, /* its native code, with the traits `b` */
    ORDER_UNLOAD,
    ORDER_START, /* with the options of a command, or if `b` of an isolated run; reports the handle, or 0 if
                    the program is not loaded */
    ORDER_STEP,  /* cancels it first if `b`; reports its output, and in the end its result */
    ORDER_FREE,
};

struct order {
    uint64_t kind, handle, a, b, size;
};

enum { REPORT_REFUSED = 1, REPORT_STARVED = 2, REPORT_RESETS = 4, REPORT_UNFIT = 8, REPORT_RELEASED = 16 };

struct report {
    uint64_t status; /* unless it is ISOLET_OK, the bytes are a message */
    uint64_t flags;
    uint64_t handle;
    uint64_t state;  /* an isolate_state, in which BLOCKED means the call of `import`; or an event's type */
    uint64_t memory; /* bytes that the guest has now */
    uint64_t cpu;    /* nanoseconds: of this poll, or of the whole run of a compiled program */
    uint64_t import; /* its number among those of all modules */
    /* The import's arguments; or an export's result, its kind and the address of what was sent; or a WAIT
     * event's nanoseconds. */
    uint64_t values[ISOLATE_ARGUMENTS_MAX];
};

/* With an import's call come windows: the parts of memory that it will read, each an address and a field, as
 * far as they fit in this. The host asks for anything else that it needs. */
enum { WINDOWS_MAX = 64 << 10 };

static inline void order_put(struct buffer *request, struct order order, isolet_bytes bytes)
{
    order.size = bytes.size;
    buffer_put(request, &order, sizeof order);
    buffer_put_bytes(request, bytes);
}
