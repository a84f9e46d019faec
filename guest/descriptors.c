/* `dup`, `dup2` and `pipe`, which WASI lacks. Until a program uses one, its descriptors are the host's own
 * numbers. From then on a table leads from each to an open file, which is the host's descriptor or one end of
 * a pipe in this memory. libc reaches the host only through the `__wasi_` functions, and the build redirects
 * each that takes a descriptor to this file. */
#include "guest.h"

#include <wasi/api.h>

enum { DESCRIPTORS_MAX = 1024, ROOT = 3, PIPE = -2, NONE = -1 }; /* libc reaches every path through ROOT */

/* A writer could not wait for its reader, so a pipe is full only to one that does not block. */
enum { PIPE_SIZE = 64 << 10 };

struct pipe {
    uint8_t *bytes;
    size_t start, end, capacity;
    bool is_open[2]; /* for reading, and for writing */
};

struct file {
    int host;
    struct pipe *pipe;
    bool writes;
    __wasi_fdflags_t flags;
    int references;
};

static struct file **table;

static struct file *file_at(int number)
{
    return table && number >= 0 && number < DESCRIPTORS_MAX ? table[number] : NULL;
}

static int on_host(int number)
{
    return !table ? number : file_at(number) ? table[number]->host : NONE;
}

static int lowest_free(int from)
{
    while (from < DESCRIPTORS_MAX && table[from])
        from++;
    return from;
}

static __wasi_errno_t enter(int number, struct file file)
{
    if (number == DESCRIPTORS_MAX)
        return EMFILE;
    table[number] = malloc(sizeof file);
    if (!table[number])
        return ENOMEM;
    *table[number] = file;
    table[number]->references = 1;
    return 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
#define WRAPPED(name, ...)                                                                                   \
    __typeof__(__wasi_##name) __real___wasi_##name, __wrap___wasi_##name;                                    \
    __wasi_errno_t __wrap___wasi_##name(__VA_ARGS__)
#define REAL(name) __real___wasi_##name
#define OURS(name) __wrap___wasi_##name
__typeof__(__wasi_fd_read) REAL(fd_read);   // NOLINT(readability-redundant-parentheses)
__typeof__(__wasi_fd_write) REAL(fd_write); // NOLINT(readability-redundant-parentheses)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

/* ---- Calls that only need the host's number. `error` is what a pipe gives ---- */

#define PASS(error, name, ...) (on_host(at) == PIPE ? (error) : REAL(name)(on_host(at), ##__VA_ARGS__))

WRAPPED(fd_advise, int at, uint64_t offset, uint64_t size, uint8_t advice)
{
    return PASS(ESPIPE, fd_advise, offset, size, advice);
}

WRAPPED(fd_allocate, int at, uint64_t offset, uint64_t size)
{
    return PASS(ESPIPE, fd_allocate, offset, size);
}

WRAPPED(fd_datasync, int at)
{
    return PASS(EINVAL, fd_datasync);
}

WRAPPED(fd_sync, int at)
{
    return PASS(EINVAL, fd_sync);
}

WRAPPED(fd_filestat_set_size, int at, uint64_t size)
{
    return PASS(EINVAL, fd_filestat_set_size, size);
}

WRAPPED(fd_filestat_set_times, int at, uint64_t accessed, uint64_t modified, uint16_t flags)
{
    return PASS(0, fd_filestat_set_times, accessed, modified, flags);
}

WRAPPED(fd_pread, int at, const __wasi_iovec_t *pieces, size_t count, uint64_t offset, size_t *out)
{
    return PASS(ESPIPE, fd_pread, pieces, count, offset, out);
}

WRAPPED(fd_pwrite, int at, const __wasi_ciovec_t *pieces, size_t count, uint64_t offset, size_t *out)
{
    return PASS(ESPIPE, fd_pwrite, pieces, count, offset, out);
}

WRAPPED(fd_readdir, int at, uint8_t *room, size_t size, uint64_t cookie, size_t *out)
{
    return PASS(ENOTDIR, fd_readdir, room, size, cookie, out);
}

WRAPPED(fd_seek, int at, int64_t offset, uint8_t whence, uint64_t *out)
{
    return PASS(ESPIPE, fd_seek, offset, whence, out);
}

WRAPPED(fd_tell, int at, uint64_t *out)
{
    return PASS(ESPIPE, fd_tell, out);
}

WRAPPED(path_create_directory, int at, const char *path)
{
    return PASS(ENOTDIR, path_create_directory, path);
}

WRAPPED(path_filestat_get, int at, uint32_t lookup, const char *path, __wasi_filestat_t *out)
{
    return PASS(ENOTDIR, path_filestat_get, lookup, path, out);
}

WRAPPED(path_filestat_set_times, int at, uint32_t lookup, const char *path, uint64_t accessed,
        uint64_t modified, uint16_t flags)
{
    return PASS(ENOTDIR, path_filestat_set_times, lookup, path, accessed, modified, flags);
}

WRAPPED(path_link, int at, uint32_t lookup, const char *path, int to, const char *new_path)
{
    return PASS(ENOTDIR, path_link, lookup, path, on_host(to), new_path);
}

WRAPPED(path_readlink, int at, const char *path, uint8_t *room, size_t size, size_t *out)
{
    return PASS(ENOTDIR, path_readlink, path, room, size, out);
}

WRAPPED(path_remove_directory, int at, const char *path)
{
    return PASS(ENOTDIR, path_remove_directory, path);
}

WRAPPED(path_rename, int at, const char *path, int to, const char *new_path)
{
    return PASS(ENOTDIR, path_rename, path, on_host(to), new_path);
}

WRAPPED(path_symlink, const char *target, int at, const char *path)
{
    return on_host(at) == PIPE ? ENOTDIR : REAL(path_symlink)(target, on_host(at), path);
}

WRAPPED(path_unlink_file, int at, const char *path)
{
    return PASS(ENOTDIR, path_unlink_file, path);
}

/* ---- Opening, describing and closing ---- */

WRAPPED(fd_close, int at)
{
    struct file *file = file_at(at);
    if (at == ROOT || !file)
        return at == ROOT || table ? EBADF : REAL(fd_close)(at);
    table[at] = NULL;
    if (--file->references)
        return 0;
    struct pipe *pipe = file->pipe;
    __wasi_errno_t error = pipe ? 0 : REAL(fd_close)(file->host);
    if (pipe)
        pipe->is_open[file->writes] = false;
    if (pipe && !pipe->is_open[!file->writes]) {
        free(pipe->bytes);
        free(pipe);
    }
    free(file);
    return error;
}

WRAPPED(path_open, int at, uint32_t lookup, const char *path, uint16_t how, uint64_t rights,
        uint64_t inheriting, uint16_t flags, int *out)
{
    __wasi_errno_t error = PASS(ENOTDIR, path_open, lookup, path, how, rights, inheriting, flags, out);
    if (error || !table)
        return error;
    int host = *out;
    *out = lowest_free(0);
    error = enter(*out, (struct file){.host = host});
    if (error)
        (void)REAL(fd_close)(host);
    return error;
}

WRAPPED(fd_fdstat_get, int at, __wasi_fdstat_t *out)
{
    if (on_host(at) == PIPE)
        *out = (__wasi_fdstat_t){.fs_flags = table[at]->flags,
                                 .fs_rights_base =
                                     table[at]->writes ? __WASI_RIGHTS_FD_WRITE : __WASI_RIGHTS_FD_READ};
    return PASS(0, fd_fdstat_get, out);
}

WRAPPED(fd_fdstat_set_flags, int at, uint16_t flags)
{
    if (on_host(at) == PIPE)
        table[at]->flags = flags;
    return PASS(0, fd_fdstat_set_flags, flags);
}

WRAPPED(fd_filestat_get, int at, __wasi_filestat_t *out)
{
    if (on_host(at) == PIPE)
        *out = (__wasi_filestat_t){.dev = UINT32_MAX, .ino = (uintptr_t)table[at]->pipe, .nlink = 1};
    return PASS(0, fd_filestat_get, out);
}

/* ---- Pipes ---- */

static bool is_ready(const struct file *end)
{
    return end->writes || end->pipe->start < end->pipe->end || !end->pipe->is_open[true];
}

/* Only a thread that has not run yet can fill a pipe. What it raises here is the end of the turn, which is
 * raised again. */
static bool run_a_thread(void)
{
    if (!PyList_GET_SIZE(guest.threads) || guest.ending)
        return false;
    PyGILState_STATE state = PyGILState_Ensure();
    int status = discard(call_python("threads", "unblock", "(i)", 0));
    PyErr_Clear();
    PyGILState_Release(state);
    return status == 0;
}

/* The host moves only so much in one call. Programs count on one `os.read` or `os.write` for a whole file. */
static void transfer_rest(bool writes, int host, const __wasi_iovec_t *piece, size_t *done)
{
    enum { TRANSFER_MAX = 4 << 20 }; /* as in src/wasi/state.h */
    for (size_t last = *done; last == TRANSFER_MAX && *done < piece->buf_len; *done += last) {
        __wasi_iovec_t rest = {piece->buf + *done, piece->buf_len - *done};
        if (writes ? REAL(fd_write)(host, (__wasi_ciovec_t *)&rest, 1, &last)
                   : REAL(fd_read)(host, &rest, 1, &last))
            return;
    }
}

WRAPPED(fd_read, int at, const __wasi_iovec_t *pieces, size_t count, size_t *out)
{
    while (on_host(at) == PIPE && !is_ready(table[at]) && (count > 1 || (count && pieces->buf_len))) {
        if (table[at]->flags & __WASI_FDFLAGS_NONBLOCK)
            return EAGAIN;
        if (!run_a_thread())
            return EDEADLK;
    }
    if (on_host(at) != PIPE || table[at]->writes) {
        __wasi_errno_t error = PASS(EBADF, fd_read, pieces, count, out);
        if (!error && count == 1)
            transfer_rest(false, on_host(at), pieces, out);
        return error;
    }
    struct pipe *pipe = table[at]->pipe;
    size_t first = pipe->start;
    for (size_t i = 0; i < count && pipe->start < pipe->end; i++) {
        size_t size = Py_MIN(pieces[i].buf_len, pipe->end - pipe->start);
        memcpy(pieces[i].buf, pipe->bytes + pipe->start, size);
        pipe->start += size;
    }
    *out = pipe->start - first;
    return 0;
}

/* What has been read is dropped once it is the greater part, so each byte is moved only so often. */
static bool make_room(struct pipe *pipe, size_t size)
{
    if (pipe->start > pipe->end / 2) {
        memmove(pipe->bytes, pipe->bytes + pipe->start, pipe->end - pipe->start);
        pipe->end -= pipe->start;
        pipe->start = 0;
    }
    if (size <= pipe->capacity - pipe->end)
        return true;
    size_t capacity = pipe->end + Py_MAX(size, pipe->end / 2);
    uint8_t *bytes = realloc(pipe->bytes, capacity);
    if (bytes) {
        pipe->bytes = bytes;
        pipe->capacity = capacity;
    }
    return bytes != NULL;
}

WRAPPED(fd_write, int at, const __wasi_ciovec_t *pieces, size_t count, size_t *out)
{
    *out = 0;
    if (guest.is_exiting) { /* a process would write nothing more */
        for (size_t i = 0; i < count; i++)
            *out += pieces[i].buf_len;
        return 0;
    }
    if (on_host(at) != PIPE || !table[at]->writes) {
        __wasi_errno_t error = PASS(EBADF, fd_write, pieces, count, out);
        if (!error && count == 1)
            transfer_rest(true, on_host(at), (const __wasi_iovec_t *)pieces, out);
        return error;
    }
    struct pipe *pipe = table[at]->pipe;
    if (!pipe->is_open[false])
        return EPIPE;
    for (const __wasi_ciovec_t *piece = pieces; piece < pieces + count; piece++) {
        size_t size = piece->buf_len;
        if (table[at]->flags & __WASI_FDFLAGS_NONBLOCK)
            size = Py_MIN(size, PIPE_SIZE - Py_MIN(pipe->end - pipe->start, PIPE_SIZE));
        if (piece->buf_len && (!size || !make_room(pipe, size)))
            return *out ? 0 : size ? ENOMEM : EAGAIN;
        memcpy(pipe->bytes + pipe->end, piece->buf, size);
        pipe->end += size;
        *out += size;
    }
    return 0;
}

/* Puts the host's numbers into `asked`, and numbers its entries by their place in `given`. A pipe that is
 * ready becomes a timer that has run out, and any other is left out. Returns how many there are. */
static size_t translate(const __wasi_subscription_t *given, size_t count, __wasi_subscription_t *asked,
                        bool *would_wait)
{
    size_t kept = 0;
    *would_wait = true;
    for (size_t i = 0; i < count; i++) {
        bool is_clock = given[i].u.tag == __WASI_EVENTTYPE_CLOCK;
        int at = given[i].u.u.fd_read.file_descriptor;
        asked[kept] = given[i];
        if (!is_clock && on_host(at) == PIPE) {
            if (table[at]->writes != (given[i].u.tag == __WASI_EVENTTYPE_FD_WRITE) || !is_ready(table[at]))
                continue;
            asked[kept] = (__wasi_subscription_t){.u = {.tag = __WASI_EVENTTYPE_CLOCK}};
        } else if (!is_clock) {
            asked[kept].u.u.fd_read.file_descriptor = on_host(at);
        }
        *would_wait &= is_clock;
        asked[kept++].userdata = i;
    }
    *would_wait &= kept < count;
    return kept;
}

WRAPPED(poll_oneoff, const __wasi_subscription_t *given, __wasi_event_t *events, size_t count, size_t *out)
{
    if (!table || !count)
        return REAL(poll_oneoff)(given, events, count, out);
    __wasi_subscription_t asked[count];
    size_t kept = 0;
    bool would_wait = false;
    do
        kept = translate(given, count, asked, &would_wait);
    while (would_wait && run_a_thread());
    __wasi_errno_t error = kept ? REAL(poll_oneoff)(asked, events, kept, out) : EDEADLK;
    for (size_t i = 0; !error && i < *out; i++) {
        events[i].type = given[events[i].userdata].u.tag;
        events[i].userdata = given[events[i].userdata].userdata;
    }
    return error;
}

/* ---- For Python ---- */

static __wasi_errno_t make_table(void)
{
    if (table)
        return 0;
    table = (struct file **)calloc(DESCRIPTORS_MAX, sizeof *table);
    __wasi_errno_t error = table ? 0 : ENOMEM;
    __wasi_fdstat_t unused;
    for (int host = 0; host < DESCRIPTORS_MAX && !error; host++)
        if (REAL(fd_fdstat_get)(host, &unused) == 0)
            error = enter(host, (struct file){.host = host});
    if (error) {
        for (int number = 0; table && number < DESCRIPTORS_MAX; number++)
            free(table[number]);
        free((void *)table);
        table = NULL;
    }
    return error;
}

static PyObject *raise_error(__wasi_errno_t error)
{
    errno = error;
    return PyErr_SetFromErrno(PyExc_OSError);
}

PyObject *descriptor_duplicate(PyObject *Py_UNUSED(module), PyObject *args)
{
    int from;
    int to = NONE;
    if (!PyArg_ParseTuple(args, "i|i", &from, &to))
        return NULL;
    __wasi_errno_t error = make_table();
    if (error)
        return raise_error(error);
    bool is_chosen = PyTuple_GET_SIZE(args) > 1;
    to = is_chosen ? to : lowest_free(0);
    if (!file_at(from) || to < 0 || to >= DESCRIPTORS_MAX)
        return raise_error(is_chosen || !file_at(from) ? EBADF : EMFILE);
    if (to == ROOT)
        return raise_error(EBUSY);
    struct file *file = table[from];
    file->references++;
    (void)OURS(fd_close)(to);
    table[to] = file;
    return PyLong_FromLong(to);
}

PyObject *descriptor_pipe(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    struct pipe *pipe = make_table() ? NULL : calloc(1, sizeof *pipe);
    if (!pipe)
        return PyErr_NoMemory();
    int ends[2] = {lowest_free(0)};
    for (int end = 0; end < 2; end++) {
        ends[end] = lowest_free(ends[0]);
        __wasi_errno_t error = enter(ends[end], (struct file){.host = PIPE, .pipe = pipe, .writes = end});
        if (error) {
            end ? (void)OURS(fd_close)(ends[0]) : free(pipe);
            return raise_error(error);
        }
        pipe->is_open[end] = true;
    }
    return Py_BuildValue("ii", ends[0], ends[1]);
}

bool descriptor_is_pipe(int number)
{
    return on_host(number) == PIPE;
}
