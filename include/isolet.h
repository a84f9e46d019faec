/* Isolet runs untrusted code in a fresh WebAssembly isolate for every run.
 *
 * The library has no event loop and calls no tool. Start a run, then ask it for events: the guest
 * executes on the asking thread until it has one. isolet_run_finish is that loop, ready made.
 *
 * Unless a declaration says otherwise:
 * - A function that fails returns a status, changes nothing, and sets isolet_last_error.
 *   A program's own failure is never a status: it is in the result.
 * - Arguments are borrowed for the call only. Objects leave through out-parameters and are owned
 *   by the caller; getters lend. Every free function accepts NULL.
 * - An option struct starts with its size and only ever grows at its end: start from its _INIT macro.
 *   Structs that the library lends may grow at their end too.
 * - Values are UTF-8 JSON, with the tags that docs/values.md lists.
 * - After fork(), the child may use engines, and any run or session that no thread was inside. But a run that
 *   has begun in a worker process ends there as a crash. */
#ifndef ISOLET_H
#define ISOLET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ISOLET_API __attribute__((visibility("default")))
#define ISOLET_VERSION "0.1.0"

/* ---- Basics ---- */

typedef enum isolet_status {
    ISOLET_OK,
    ISOLET_E_ARGUMENT, /* an argument is wrong */
    ISOLET_E_STATE,    /* the object cannot do this now */
    ISOLET_E_LIMIT,    /* an argument is past a limit */
    ISOLET_E_NOMEM,    /* the host is out of memory or address space */
    ISOLET_E_SYSTEM,   /* the operating system or the engine failed */
    ISOLET_E_IMAGE,    /* the image is missing or damaged */
    ISOLET_E_VERIFY,   /* a restored slot differed from the image */
    ISOLET_E_SAVED,    /* saved bytes are truncated, altered, too large or too new */
    ISOLET_E_DIVERGED, /* replaying saved state went another way than the original */
    ISOLET_E_MODULE,   /* a compiled program is not valid, or was refused by the compiler */
    ISOLET_E_CONFLICT, /* a file that was to be replaced has changed on the host */
} isolet_status;

/* Borrowed bytes; not NUL-terminated. */
typedef struct isolet_bytes {
    const char *data;
    size_t size;
} isolet_bytes;

/* Owned bytes, followed by a NUL that `size` does not count. */
typedef struct isolet_buffer {
    char *data;
    size_t size;
} isolet_buffer;

ISOLET_API const char *isolet_version(void);

/* One line that names the cause of this thread's latest failure; valid until its next one. */
ISOLET_API const char *isolet_last_error(void);

/* Borrows a NUL-terminated string. */
ISOLET_API isolet_bytes isolet_text(const char *text);

ISOLET_API void isolet_buffer_free(isolet_buffer *buffer);

/* The cores that this thread may run on, or the process's cgroup CPU quota rounded up if that is less.
 * At least 1. Each call reads a few of the kernel's files, so keep the answer. */
ISOLET_API size_t isolet_cores(void);

/* ---- Engines ---- */

/* An image and a pool of isolates. Any number of threads may share one. */
typedef struct isolet_engine isolet_engine;

typedef enum isolet_restore {
    ISOLET_RESTORE_RESET, /* keep the instance, and copy written pages back from the image */
    ISOLET_RESTORE_COW,   /* a new instance, with written pages dropped */
    ISOLET_RESTORE_COPY,  /* a new instance, with a full private copy of the image */
    ISOLET_RESTORE_COLD,  /* a new instance that starts Python itself, while the run starts */
} isolet_restore;

/* Where guests run. docs/security.md says how to choose. */
typedef enum isolet_isolation {
    ISOLET_ISOLATION_DEFAULT, /* the one that $ISOLET_ISOLATION names, or else THREAD */
    ISOLET_ISOLATION_THREAD,  /* in this process, on the thread that asks for an event */
    ISOLET_ISOLATION_PROCESS, /* in confined worker processes, while that thread waits */
} isolet_isolation;

typedef struct isolet_engine_options {
    size_t size;
    const char *image; /* an installed image's name, or a path with a '/' in it; NULL for "default" */
    isolet_restore restore;
    bool verify;          /* after each restore, compare the whole slot with the image */
    size_t program_cache; /* bytes of compiled programs to keep, and a quarter as many of compiled Python */
    /* Told of anything slow or degraded, such as compiling the guest; NULL writes to stderr. */
    void (*notice)(void *context, const char *message);
    void *notice_context;
    uint64_t isolation; /* an isolet_isolation. If workers cannot be confined, no engine is made */
} isolet_engine_options;

#define ISOLET_ENGINE_OPTIONS_INIT {.size = sizeof(isolet_engine_options), .program_cache = 256 << 20}

typedef struct isolet_engine_info {
    const char *image_path;
    const char *image_id; /* hexadecimal; equal ids mean equal images */
    const char *python_version;
    const char *wasmtime_version;
    isolet_restore restore;     /* the mode in use, which is `cow` where `reset` cannot work */
    const char *restore_reason; /* why that is not the mode asked for, or NULL */
    uint64_t initial_memory;    /* bytes; the lowest `memory` limit for Python */
    isolet_isolation isolation; /* THREAD or PROCESS */
    const char *confinement; /* the layers that are in force around a worker, with commas between; or NULL */
} isolet_engine_info;

/* `options` may be NULL. Images are looked for in the folder $ISOLET_HOME, else in the installation. */
ISOLET_API isolet_status isolet_engine_new(const isolet_engine_options *options, isolet_engine **out);

/* Runs and sessions that still exist keep the engine alive. */
ISOLET_API void isolet_engine_free(isolet_engine *engine);

/* Lent for the engine's life. It never changes; ask again to learn whether `reset` still works. */
ISOLET_API const isolet_engine_info *isolet_engine_describe(const isolet_engine *engine);

/* "reset", "cow", "copy" or "cold"; NULL past the last mode. */
ISOLET_API const char *isolet_restore_name(isolet_restore restore);

/* "default", "thread" or "process"; NULL past the last. */
ISOLET_API const char *isolet_isolation_name(isolet_isolation isolation);

/* Returns how many workers the engine has now, and fills in as many of their process ids as there is room
 * for. */
ISOLET_API size_t isolet_engine_workers(const isolet_engine *engine, int *processes, size_t capacity);

/* ---- Limits ---- */

/* Each holds for one run, or one turn of a session. Times are seconds and may be INFINITY. */
typedef struct isolet_limits {
    size_t size;
    double cpu;       /* time spent in the guest */
    double wall;      /* all time, sleep and tools included, from when the source is complete */
    uint64_t memory;  /* bytes of guest memory */
    uint64_t output;  /* bytes of stdout and stderr together; the rest is dropped */
    uint64_t message; /* bytes of a source, the inputs, a call, a reply or the value */
    uint64_t files;   /* bytes of files, in at most 10,000 entries */
    uint64_t calls;   /* tool calls; ISOLET_CALLS_IN_FLIGHT at a time, and the rest wait their turn */
    uint64_t journal; /* bytes of history; a turn past it cannot pause, and a session is not portable */
    double replay;    /* CPU time for rebuilding saved state; never less than twice `cpu` */
} isolet_limits;

#define ISOLET_CALLS_IN_FLIGHT 64
#define ISOLET_LIMITS_INIT                                                                                   \
    {.size = sizeof(isolet_limits),                                                                          \
     .cpu = 10,                                                                                              \
     .wall = 60,                                                                                             \
     .memory = 512 << 20,                                                                                    \
     .output = 1 << 20,                                                                                      \
     .message = 16 << 20,                                                                                    \
     .files = 256 << 20,                                                                                     \
     .calls = 10000,                                                                                         \
     .journal = 64 << 20,                                                                                    \
     .replay = 60}

/* ---- Tools ---- */

/* The declarations of the tools that a program may call. Once given to a run or a session, a set
 * cannot change, and threads may share it. */
typedef struct isolet_tools isolet_tools;

enum {
    ISOLET_TOOL_AWAITABLE = 1 << 0, /* the program awaits it */
    /* It only reads, a needless call is harmless, and an answer from a moment earlier is as good as
     * a new one. Its calls may be reported before the program reaches them. */
    ISOLET_TOOL_EARLY = 1 << 1,
    ISOLET_TOOL_FINAL = 1 << 2,  /* its answer ends the run, as the value */
    ISOLET_TOOL_PAUSES = 1 << 3, /* its calls are not events: the run pauses and lists them */
    /* A call whose arguments do not fit `signature`, by name and type, fails and is never an event or
       pending. */
    ISOLET_TOOL_VALIDATES = 1 << 4,
};

typedef struct isolet_tool {
    size_t size;
    const char *name;        /* any UTF-8 text of 1 to 256 bytes */
    const char *signature;   /* as in Python, such as "(city: str, days: int = 1) -> dict"; or NULL */
    const char *description; /* or NULL */
    uint32_t flags;
} isolet_tool;

#define ISOLET_TOOL_INIT {.size = sizeof(isolet_tool)}

ISOLET_API isolet_status isolet_tools_new(isolet_tools **out);

/* Tools are numbered from 0 in the order added. Refuses a name that is already there. */
ISOLET_API isolet_status isolet_tools_add(isolet_tools *tools, const isolet_tool *tool);

/* Runs and sessions that use the set keep it alive. */
ISOLET_API void isolet_tools_free(isolet_tools *tools);

/* ---- Mounts ---- */

/* Folders of the host that a program may read. What it writes there stays in memory, until
 * isolet_mounts_apply. A set never changes, and threads may share it. */
typedef struct isolet_mounts isolet_mounts;

typedef struct isolet_mount {
    size_t size;
    const char *name; /* where the program finds it: absolute, or below the working directory, or "." */
    const char *path; /* of the folder on the host */
    bool read_only;
} isolet_mount;

#define ISOLET_MOUNT_INIT {.size = sizeof(isolet_mount)}

/* Refuses a path that is no folder, and one name inside another. */
ISOLET_API isolet_status isolet_mounts_new(const isolet_mount *list, size_t count, isolet_mounts **out);

/* Runs and sessions that use the set keep it alive. */
ISOLET_API void isolet_mounts_free(isolet_mounts *mounts);

/* ---- The network ---- */

/* The URLs that a program may ask for. Each request is a call in the result, but is no event: the run
 * makes it, a step at each isolet_run_next. A policy never changes, and threads may share it. */
typedef struct isolet_network isolet_network;

/* A header that the host adds to each request below `prefix`, and that the program never sees. */
typedef struct isolet_header {
    const char *prefix, *name, *value;
} isolet_header;

typedef struct isolet_network_options {
    size_t size;
    const char *const *allow; /* prefixes of URLs, such as "https://api.example.com/v1/" */
    size_t allow_count;
    const char *const *methods; /* none for GET and HEAD */
    size_t method_count;
    const isolet_header *headers;
    size_t header_count;
    bool early;          /* GET and HEAD are as ISOLET_TOOL_EARLY says */
    double timeout;      /* seconds for one request */
    const char *ca_file; /* the certificates to trust, in PEM; NULL for the system's */
} isolet_network_options;

#define ISOLET_NETWORK_OPTIONS_INIT {.size = sizeof(isolet_network_options), .timeout = 30}

ISOLET_API isolet_status isolet_network_new(const isolet_network_options *options, isolet_network **out);

/* Runs and sessions that use it keep it alive. */
ISOLET_API void isolet_network_free(isolet_network *network);

/* ---- Runs ---- */

/* One run of a program, or one turn of a session. Any thread may use it, one at a time. */
typedef struct isolet_run isolet_run;

typedef struct isolet_file {
    const char *path; /* relative to the working directory */
    isolet_bytes content;
} isolet_file;

enum {
    ISOLET_RUN_OUTPUT_EVENTS = 1 << 0,   /* report output as it is written, as well as in the result */
    ISOLET_RUN_SOURCE_IS_FILE = 1 << 1,  /* decode the source as Python does a file: a coding line counts */
    ISOLET_RUN_STREAMED_SOURCE = 1 << 2, /* more source follows through isolet_run_feed */
    ISOLET_RUN_NO_EARLY_READS = 1 << 3,
    ISOLET_RUN_SAVABLE = 1
        << 4, /* keep the journal that isolet_run_dump needs; a tool that pauses implies it */
    ISOLET_RUN_SEEDED = 1 << 5,           /* derive all randomness from `seed` */
    ISOLET_RUN_ALLOW_DIVERGENCE = 1 << 6, /* for isolet_run_resume; see ISOLET_SESSION_ALLOW_DIVERGENCE */
    ISOLET_RUN_FRAMES = 1 << 7, /* arrays, Series and DataFrames cross by columns, under tags of their own */
    ISOLET_RUN_WIDE_MAXSIZE = 1 << 8,  /* the program finds 2**63 - 1 in sys.maxsize */
    ISOLET_RUN_DELETES_FILES = 1 << 9, /* the paths in `files` are of a session's files to delete first */
};

/* What a run gives as its value. A text is at most 10,000 characters, and sets `value_is_repr`. */
typedef enum isolet_returns {
    ISOLET_RETURNS_VALUE,   /* the program's last expression, or else its global `result` */
    ISOLET_RETURNS_TEXT,    /* that, as a notebook shows it; null for None */
    ISOLET_RETURNS_BRIEF,   /* the value if it is small or a string, but the text if it is large or holds a
                               frame */
    ISOLET_RETURNS_NOTHING, /* null */
    ISOLET_RETURNS_DISPLAY, /* the text; but a value with a richer form becomes a display, and gives null */
} isolet_returns;

/* "value", "text", "brief", "nothing" or "display"; NULL past the last. */
ISOLET_API const char *isolet_returns_name(isolet_returns returns);

typedef struct isolet_run_options {
    size_t size;
    isolet_bytes source;
    isolet_bytes inputs;         /* a JSON object, or empty */
    isolet_tools *tools;         /* or NULL */
    const isolet_limits *limits; /* NULL for the defaults */
    const isolet_file *files;
    size_t file_count;
    const char *name;        /* the source's name in tracebacks and sys.argv[0]; or NULL */
    const char *const *args; /* the rest of sys.argv */
    size_t arg_count;
    uint32_t flags;
    uint64_t seed;
    double slice; /* seconds after which isolet_run_next returns although nothing happened */
    /* Replaces the clock that the program sees, in nanoseconds since 1970; NULL for the real one.
     * Limits and sleeps still take real time. It is called on the guest's stack, so it must only
     * read a number. It and its context must outlive the run. */
    int64_t (*clock)(void *context);
    void *clock_context;
    uint64_t returns;       /* an isolet_returns */
    isolet_bytes input;     /* stdin */
    const char *const *env; /* each "NAME=value" */
    size_t env_count;
    isolet_mounts *mounts;   /* or NULL */
    isolet_network *network; /* or NULL */
} isolet_run_options;

#define ISOLET_RUN_OPTIONS_INIT {.size = sizeof(isolet_run_options), .slice = 0.002}

typedef enum isolet_call_state {
    ISOLET_CALL_OPEN, /* not answered yet; in a paused result, pending */
    ISOLET_CALL_ANSWERED,
    ISOLET_CALL_FAILED,
    ISOLET_CALL_CANCELLED,
} isolet_call_state;

typedef struct isolet_call {
    uint64_t id; /* unique in its run; below 2**53 */
    size_t tool; /* its number in the run's tools; SIZE_MAX for a resumed tool that was not given again */
    const char *name;
    isolet_bytes args;   /* a JSON array */
    isolet_bytes kwargs; /* a JSON object */
    isolet_call_state state;
    bool early;        /* it was started before the program reached it */
    bool wasted;       /* it was started early, and the program never asked for it */
    double start, end; /* seconds since the run began */
} isolet_call;

typedef enum isolet_stream { ISOLET_STDOUT = 1, ISOLET_STDERR = 2 } isolet_stream;

typedef enum isolet_event_type {
    ISOLET_EVENT_CALL,   /* start `call`, and answer it now or later */
    ISOLET_EVENT_DROP,   /* the answer to `call` is no longer wanted; every open call gets one before DONE */
    ISOLET_EVENT_OUTPUT, /* `text` was written to `stream`; never cut inside a UTF-8 character */
    ISOLET_EVENT_WAIT,   /* nothing to do until an answer, more source, a cancel, or `timeout` seconds */
    ISOLET_EVENT_SLICE,  /* the time slice is over; ask again when convenient */
    ISOLET_EVENT_DONE,   /* the result is ready; every later event is this one */
} isolet_event_type;

typedef struct isolet_event {
    isolet_event_type type;
    const isolet_call *call;
    isolet_stream stream;
    isolet_bytes text;
    double timeout; /* finite, and at most an hour */
} isolet_event;

typedef enum isolet_outcome {
    ISOLET_OUTCOME_OK,
    ISOLET_OUTCOME_PAUSED,    /* waiting for the calls that are still open; see "Saved state" */
    ISOLET_OUTCOME_EXCEPTION, /* an uncaught exception, or an exit code other than 0 */
    ISOLET_OUTCOME_CPU,
    ISOLET_OUTCOME_WALL,
    ISOLET_OUTCOME_MEMORY,
    ISOLET_OUTCOME_CANCELLED,
    ISOLET_OUTCOME_CRASH, /* the guest trapped or broke the protocol */
} isolet_outcome;

typedef struct isolet_stats {
    double cpu, wall;
    uint64_t memory; /* bytes of guest memory at the end */
    uint64_t calls;  /* that the program made */
    uint64_t early_started, early_claimed, early_wasted;
    isolet_restore restore; /* the mode in use when the run ended; `cold` for a compiled program */
} isolet_stats;

/* Text from the guest is hostile: `out`, `err` and file contents may be any bytes; the error's three
 * parts and the paths are UTF-8, but may hold control characters. */
typedef struct isolet_result {
    isolet_outcome outcome;
    isolet_bytes value; /* JSON; "null" unless the outcome is OK */
    bool value_is_repr; /* the value could not cross, so this is its repr */
    isolet_bytes out, err;
    bool truncated;                                    /* output, or a display, was dropped at its limit */
    isolet_bytes error_type, error_message, traceback; /* empty when OK or PAUSED */
    int64_t exit_code;
    /* Made or changed below the working directory or a mount. A path is absolute only below a mount that
     * is elsewhere, and none has a ".." part. */
    const isolet_file *files;
    size_t file_count;
    const char *const *deleted;
    size_t deleted_count;
    /* Every call that was reported or is pending, in order. Once the arguments kept here pass the
     * `message` limit, those of further finished calls are empty. */
    const isolet_call *const *calls;
    size_t call_count;
    bool rolled_back; /* this turn left its session as it was */
    const isolet_stats *stats;
    isolet_bytes warning; /* what went otherwise in a replay that this run began with; nearly always empty */
    /* What the program displayed: a JSON array of Jupyter's bundles, within the `message` limit. The keys of
     * each are media types. docs/results.md gives the form of their contents. */
    isolet_bytes displays;
    isolet_bytes changes; /* below mounts, for isolet_mounts_apply */
} isolet_result;

/* Prepares a run of Python source. No guest code executes before isolet_run_next. */
ISOLET_API isolet_status isolet_run_start(isolet_engine *engine, const isolet_run_options *options,
                                          isolet_run **out);

/* Runs the guest on this thread until it has something to report, and fills `event`.
 * The event's pointers are borrowed until the next isolet_run_next or isolet_run_free.
 * After a failure the run can only be freed. */
ISOLET_API isolet_status isolet_run_next(isolet_run *run, isolet_event *event);

/* Answers a call with a JSON value, in any order. An answer past the `message` limit reaches the
 * program as a ToolError. An answer to a dropped call is ignored; one to an unknown or answered call,
 * or one that is not JSON, is ISOLET_E_ARGUMENT. */
ISOLET_API isolet_status isolet_run_answer(isolet_run *run, uint64_t id, isolet_bytes value);

/* Answers a call with a ToolError that carries `message`. */
ISOLET_API isolet_status isolet_run_fail(isolet_run *run, uint64_t id, isolet_bytes message);

/* The same, and the program's traceback names `type` as what the tool raised. */
ISOLET_API isolet_status isolet_run_fail_as(isolet_run *run, uint64_t id, const char *type,
                                            isolet_bytes message);

/* Leaves an open call for later, as if its tool paused. The run must be a turn, or ISOLET_RUN_SAVABLE. After
 * a resumption the call is reported again, unless it is first answered or deferred anew. */
ISOLET_API isolet_status isolet_run_defer(isolet_run *run, uint64_t id);

/* Adds to a streamed source, cut anywhere. Until `last`, nothing happens but early reads. */
ISOLET_API isolet_status isolet_run_feed(isolet_run *run, isolet_bytes chunk, bool last);

/* Ends the run as CANCELLED within a few milliseconds, or at its next isolet_run_next.
 * Safe from any thread or signal handler, at any time before isolet_run_free. */
ISOLET_API void isolet_run_cancel(isolet_run *run);

/* Blocks for a WAIT event's timeout, or until the run is cancelled or a signal arrives. */
ISOLET_API void isolet_run_sleep(isolet_run *run, double timeout);

/* Called for each CALL and OUTPUT event. It must answer a call before it returns. */
typedef isolet_status (*isolet_handler)(void *context, isolet_run *run, const isolet_event *event);

/* Drives a run to its end on this thread. `handler` may be NULL if there are no tools. */
ISOLET_API isolet_status isolet_run_finish(isolet_run *run, isolet_handler handler, void *context);

/* NULL before DONE; then lent until isolet_run_free. */
ISOLET_API const isolet_result *isolet_run_result(const isolet_run *run);

/* The bytes by which it has so far grown guests' memory in workers, where this process cannot see that. */
ISOLET_API uint64_t isolet_run_worker_memory(const isolet_run *run);

/* A run that is not done is abandoned, and its turn rolled back. */
ISOLET_API void isolet_run_free(isolet_run *run);

/* "ok", "paused", "exception", "cpu", "wall", "memory", "cancelled" or "crash". */
ISOLET_API const char *isolet_outcome_name(isolet_outcome outcome);

/* ---- Sessions ---- */

/* Python state that lasts from turn to turn. A turn that ends OK or in an EXCEPTION is kept; any other
 * is rolled back. A session and its current turn are used by one thread at a time. */
typedef struct isolet_session isolet_session;

enum {
    /* For isolet_session_load: leave any replay to the next turn, which does it in time slices, and
     * whose isolet_run_next reports a divergence. */
    ISOLET_SESSION_LAZY = 1 << 0,
    /* For isolet_session_load: where a replay under another image goes otherwise, go on with a warning. */
    ISOLET_SESSION_ALLOW_DIVERGENCE = 1 << 1,
};

typedef struct isolet_session_options {
    size_t size;
    isolet_tools *tools;         /* for turns that name none; or NULL */
    const isolet_limits *limits; /* likewise */
    uint32_t flags;
    const char *const *env; /* these too are for turns that name none */
    size_t env_count;
    isolet_mounts *mounts;
    isolet_network *network;
} isolet_session_options;

#define ISOLET_SESSION_OPTIONS_INIT {.size = sizeof(isolet_session_options)}

/* `options` may be NULL. */
ISOLET_API isolet_status isolet_session_new(isolet_engine *engine, const isolet_session_options *options,
                                            isolet_session **out);

/* Starts a turn. ISOLET_E_STATE while another is unfinished or paused. */
ISOLET_API isolet_status isolet_session_start(isolet_session *session, const isolet_run_options *options,
                                              isolet_run **out);

/* An independent copy, of a paused turn too. ISOLET_E_STATE while a turn is unfinished. */
ISOLET_API isolet_status isolet_session_fork(isolet_session *session, isolet_session **out);

/* The files below the working directory, as a JSON object of their paths and sizes. Like the next function,
 * it is ISOLET_E_STATE while a turn is unfinished, and may have to replay. */
ISOLET_API isolet_status isolet_session_files(isolet_session *session, isolet_buffer *out);

/* The content of one of those. ISOLET_E_ARGUMENT if there is none at `path`. */
ISOLET_API isolet_status isolet_session_read(isolet_session *session, const char *path, isolet_buffer *out);

/* All that its turns have changed below mounts and that has not been applied, as a result's `changes`. */
ISOLET_API isolet_status isolet_session_changes(isolet_session *session, isolet_buffer *out);

enum {
    ISOLET_APPLY_FORCE = 1 << 0, /* replace files that have changed on the host too */
};

/* Writes `changes` to the host's folders, and replaces each file in one step. If any has changed there since
 * the program read it, this is ISOLET_E_CONFLICT, and writes none. After any other failure some files may
 * have been written, and calling it again goes on. Give the `session` that made the changes, or NULL if there
 * is none: its later turns then read those files from the host again. */
ISOLET_API isolet_status isolet_mounts_apply(isolet_mounts *mounts, isolet_bytes changes,
                                             isolet_session *session, uint32_t flags);

/* An unfinished turn keeps the session alive until it is freed. */
ISOLET_API void isolet_session_free(isolet_session *session);

/* ---- Saved state ---- */

/* A run ends as PAUSED when all that it waits for are tools that pause. To go on, resume it, answer the
 * open calls by their ids, and ask for events as usual. Calls left unanswered are reported again, or pause
 * it again. No answered call and no output repeats. Resuming reads only the tools, mounts, network, limits,
 * flags, slice and clock of its options. Tools are matched by name, and one that is not given again pauses.
 *
 * Saved bytes may be hostile. No turn to come gets higher limits than those given, or else than the
 * defaults. Past turns are replayed under their own, at a cost that the given ones bound. */

enum {
    /* Leave out the history: smaller, and possible past the `journal` limit, but only for the same image. */
    ISOLET_DUMP_NOT_PORTABLE = 1 << 0,
};

/* Saves a run that is paused, or whose latest event was WAIT; for a turn, with its whole session. */
ISOLET_API isolet_status isolet_run_dump(isolet_run *run, uint32_t flags, isolet_buffer *out);

/* Continues a saved run. An answer to an id that is not open fails in isolet_run_answer. */
ISOLET_API isolet_status isolet_run_resume(isolet_engine *engine, isolet_bytes saved,
                                           const isolet_run_options *options, isolet_run **out);

/* Saves a session between turns, or with its paused turn. */
ISOLET_API isolet_status isolet_session_dump(isolet_session *session, uint32_t flags, isolet_buffer *out);

/* Saves only what `earlier` lacks. Append `out` to those bytes, and load them together. `earlier` is all that
 * was saved so far, or only the last piece of it. If it is empty, or no past state of this session, `out`
 * holds the whole session. */
ISOLET_API isolet_status isolet_session_dump_after(isolet_session *session, isolet_bytes earlier,
                                                   uint32_t flags, isolet_buffer *out);

/* The most bytes that one dump takes under `limits`, which may be NULL. 0 if they are not valid. */
ISOLET_API uint64_t isolet_dump_max(const isolet_limits *limits);

/* Opens the bytes of any dump function. With another image this replays every turn. */
ISOLET_API isolet_status isolet_session_load(isolet_engine *engine, isolet_bytes saved,
                                             const isolet_session_options *options, isolet_session **out);

/* One line on what went otherwise in the replay of isolet_session_load, or NULL. Lent until the
 * session is next used. */
ISOLET_API const char *isolet_session_warning(const isolet_session *session);

/* False once it has outgrown its `journal` limit, or if it was loaded from bytes that are not portable. */
ISOLET_API bool isolet_session_is_portable(const isolet_session *session);

ISOLET_API bool isolet_session_is_paused(const isolet_session *session);

/* Continues the paused turn. Freeing the run before its first isolet_run_next leaves the turn paused;
 * cancelling it rolls the turn back. */
ISOLET_API isolet_status isolet_session_resume(isolet_session *session, const isolet_run_options *options,
                                               isolet_run **out);

/* ---- Making images ---- */

typedef struct isolet_image_options {
    size_t size;
    /* Paths are relative to site-packages. A ".whl" at the top is unpacked there. Native code is refused. */
    const isolet_file *packages;
    size_t package_count;
    const isolet_file *data; /* read-only files; paths are relative to /data */
    size_t data_count;
    isolet_bytes setup;          /* a Python file whose imports and globals every run starts with; or empty */
    const isolet_limits *limits; /* for unpacking, and again for the set-up; NULL for the defaults */
    /* Gets what the set-up printed, with any traceback, at the end; or NULL. It may be any bytes. */
    void (*output)(void *context, isolet_stream stream, isolet_bytes text);
    void *output_context;
} isolet_image_options;

#define ISOLET_IMAGE_OPTIONS_INIT {.size = sizeof(isolet_image_options)}

/* Writes an image at `path`, in one step, that adds to the image of `base`. Packages and set-up need no
 * trust: they are read and run only in the sandbox. If they fail, the status is ISOLET_E_ARGUMENT, or
 * ISOLET_E_LIMIT at a limit. */
ISOLET_API isolet_status isolet_image_make(isolet_engine *base, const isolet_image_options *options,
                                           const char *path);

/* ---- Compiled programs ---- */

typedef struct isolet_wasm_options {
    size_t size;
    isolet_bytes module;     /* a WASI preview 1 command */
    const char *name;        /* argv[0]; or NULL */
    const char *const *args; /* the rest of argv */
    size_t arg_count;
    const char *const *env; /* each "NAME=value" */
    size_t env_count;
    isolet_bytes input; /* stdin */
    const isolet_file *files;
    size_t file_count;
    const isolet_limits *limits; /* NULL for the defaults */
    uint32_t flags;              /* ISOLET_RUN_OUTPUT_EVENTS */
    double slice;
} isolet_wasm_options;

#define ISOLET_WASM_OPTIONS_INIT {.size = sizeof(isolet_wasm_options), .slice = 0.002}

/* Prepares a run of a WASI command. A module not yet compiled is compiled while the run reports WAIT,
 * so ISOLET_E_MODULE can come from isolet_run_next. The wall limit counts from the end of that. */
ISOLET_API isolet_status isolet_wasm_start(isolet_engine *engine, const isolet_wasm_options *options,
                                           isolet_run **out);

/* The compiled programs that an engine keeps. */
typedef struct isolet_cache_stats {
    size_t size;
    uint64_t programs, bytes; /* now; `bytes` is at most the engine's `program_cache` */
    uint64_t compilations;    /* started so far */
} isolet_cache_stats;

#define ISOLET_CACHE_STATS_INIT {.size = sizeof(isolet_cache_stats)}

ISOLET_API isolet_status isolet_cache_describe(isolet_engine *engine, isolet_cache_stats *stats);

/* Whether a program is kept under `key`: "SCOPE:DIGEST", with an empty scope for isolet_wasm_start. */
ISOLET_API bool isolet_cache_contains(isolet_engine *engine, isolet_bytes key);

/* ---- The isolated-run interface, 0.1.0 ---- */

/* What the interface calls an exception is a code and a message here, and not a status.
 * docs/compiled-programs.md gives the order of the checks and each one's message. */
typedef enum isolet_isolated_code {
    ISOLET_ISOLATED_OK, /* the program ran; whether it succeeded is in the JSON */
    ISOLET_ISOLATED_RUNNER_INVALID,
    ISOLET_ISOLATED_SCOPE_INVALID,
    ISOLET_ISOLATED_DIGEST_INVALID,
    ISOLET_ISOLATED_PROGRAM_INVALID, /* empty or too long */
    ISOLET_ISOLATED_INPUT_TOO_LARGE,
    ISOLET_ISOLATED_PROGRAM_NOT_BASE64,
    ISOLET_ISOLATED_DIGEST_MISMATCH,
    ISOLET_ISOLATED_RUNNER_NOT_PERMITTED,
    ISOLET_ISOLATED_RUNNER_NOT_BOUND,
    ISOLET_ISOLATED_PROGRAM_NOT_WASM,
    ISOLET_ISOLATED_COMPILER_LIMIT,
    ISOLET_ISOLATED_INPUT_NOT_JSON,
    ISOLET_ISOLATED_ARGS_INVALID,
    ISOLET_ISOLATED_FILES_INVALID,
    ISOLET_ISOLATED_CPU_LIMIT,
    ISOLET_ISOLATED_MEMORY_LIMIT,
    ISOLET_ISOLATED_CANCELLED,
    ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE,
    ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8,
    ISOLET_ISOLATED_HOST_FAILURE, /* such as a compiler that could not be started */
} isolet_isolated_code;

typedef struct isolet_isolated_options {
    size_t size;
    isolet_bytes runner, scope, digest, program, input; /* the five arguments; any bytes */
    const char *const *permitted;                       /* the runner names that callers may use */
    size_t permitted_count;
    const char *const *bound; /* those of them that exist; NULL for all */
    size_t bound_count;
    double cpu;      /* seconds; more than ISOLET_ISOLATED_CPU_MAX is ISOLET_E_ARGUMENT */
    uint64_t memory; /* bytes of garbage-collected heap and linear memory together */
    double slice;
} isolet_isolated_options;

#define ISOLET_ISOLATED_CPU_MAX 1.0
#define ISOLET_ISOLATED_OPTIONS_INIT                                                                         \
    {.size = sizeof(isolet_isolated_options),                                                                \
     .cpu = ISOLET_ISOLATED_CPU_MAX,                                                                         \
     .memory = 512 << 20,                                                                                    \
     .slice = 0.002}

typedef struct isolet_isolated_reply {
    isolet_isolated_code code;
    isolet_bytes text; /* UTF-8: the result JSON if the code is OK, and otherwise the message */
    isolet_bytes key;  /* "SCOPE:DIGEST", the program's place in the cache; empty if it never got there */
} isolet_isolated_reply;

/* Prepares an isolated run, whose only events are WAIT, SLICE and DONE. A call that fails a check still
 * gives a run, which is done at its first event. Of its isolet_run_result, only `stats` means anything. */
ISOLET_API isolet_status isolet_isolated_start(isolet_engine *engine, const isolet_isolated_options *options,
                                               isolet_run **out);

/* NULL before DONE, and for other kinds of run; then lent until isolet_run_free. */
ISOLET_API const isolet_isolated_reply *isolet_isolated_result(const isolet_run *run);

/* The whole call, on this thread: gives the reply's code and text. */
ISOLET_API isolet_status isolet_isolated_run(isolet_engine *engine, const isolet_isolated_options *options,
                                             isolet_isolated_code *code, isolet_buffer *text);

/* The end of a code's name in lower case, such as "digest_mismatch"; NULL past the last. */
ISOLET_API const char *isolet_isolated_code_name(isolet_isolated_code code);

#ifdef __cplusplus
}
#endif

#endif
