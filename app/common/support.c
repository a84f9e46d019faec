#include "common/support.h"

#include "common/cli.h"
#include "common/terminal.h"

#include <errno.h>
#include <event2/util.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <resolv.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static _Thread_local char latest_problem[1024];

void *must(void *pointer)
{
    if (pointer)
        return pointer;
    complain("out of memory");
    _exit(EXIT_HOST);
}

void *allocate(size_t size)
{
    return must(malloc(size ? size : 1));
}

void *allocate_zeroed(size_t count, size_t size)
{
    return must(calloc(count ? count : 1, size));
}

void *reallocate(void *pointer, size_t size)
{
    return must(realloc(pointer, size ? size : 1));
}

bool problem(const char *format, ...)
{
    char text[sizeof latest_problem]; /* an argument may be the previous problem */
    int error = errno;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(latest_problem, text, sizeof text);
    errno = error;
    return false;
}

const char *problem_text(void)
{
    return latest_problem;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void set_timer(struct event *event, double seconds)
{
    int64_t micros = (int64_t)ceil(fmin(seconds, 1e9) * 1e6);
    event_add(event, &(struct timeval){.tv_sec = micros / 1000000, .tv_usec = micros % 1000000});
}

isolet_bytes bytes_of(struct evbuffer *buffer)
{
    size_t size = evbuffer_get_length(buffer);
    return (isolet_bytes){size ? (const char *)evbuffer_pullup(buffer, -1) : "", size};
}

void put_text(struct evbuffer *buffer, const char *text)
{
    evbuffer_add(buffer, text, strlen(text));
}

void put_base64(struct evbuffer *buffer, isolet_bytes content)
{
    enum { PIECE = 3 << 12 };
    char text[PIECE / 3 * 4 + 1];
    for (size_t done = 0; done < content.size; done += PIECE) {
        size_t size = content.size - done < PIECE ? content.size - done : PIECE;
        b64_ntop((const unsigned char *)content.data + done, size, text, sizeof text);
        put_text(buffer, text);
    }
}

isolet_bytes without_byte_order_mark(isolet_bytes text)
{
    size_t mark = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return (isolet_bytes){text.data + mark, text.size - mark};
}

/* After a failed read or write: whether to try again. Another process may have made `fd` non-blocking. */
static bool becomes_ready(int fd, short events)
{
    if (errno == EAGAIN)
        poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1);
    return errno == EAGAIN || errno == EINTR;
}

static bool too_large(const char *name, uint64_t most)
{
    errno = EFBIG;
    return problem("%s is larger than the limit of %" PRIu64 " bytes", name, most);
}

bool read_all(int fd, const char *name, uint64_t most, struct evbuffer *into)
{
    struct stat file;
    uint64_t expected = fstat(fd, &file) == 0 && S_ISREG(file.st_mode) ? (uint64_t)file.st_size : 0;
    if (expected > most)
        return too_large(name, most);
    for (uint64_t total = 0; total <= most;) {
        struct evbuffer_iovec space;
        evbuffer_reserve_space(into, (ssize_t)(total < expected ? expected - total + 1 : 1), &space, 1);
        ssize_t got = read(fd, space.iov_base, space.iov_len);
        if (got == 0)
            return true;
        if (got < 0 && !becomes_ready(fd, POLLIN))
            return problem("cannot read %s: %s", name, strerror(errno));
        space.iov_len = got < 0 ? 0 : (size_t)got;
        evbuffer_commit_space(into, &space, 1);
        total += space.iov_len;
    }
    return too_large(name, most);
}

bool read_file(const char *path, uint64_t most, struct evbuffer *into)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return problem("cannot read %s: %s", path, strerror(errno));
    bool done = read_all(fd, path, most, into);
    close(fd);
    return done;
}

bool write_all(int fd, isolet_bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t wrote = write(fd, bytes.data + done, bytes.size - done);
        if (wrote < 0 && !becomes_ready(fd, POLLOUT))
            return false;
        done += wrote < 0 ? 0 : (size_t)wrote;
    }
    return true;
}

bool replace_file(int folder, const char *name, isolet_bytes content, mode_t mode, bool durable)
{
    uint64_t random;
    char temporary[32];
    if (getentropy(&random, sizeof random) != 0)
        return false;
    (void)snprintf(temporary, sizeof temporary, ".isolet-%016" PRIx64, random);
    int fd = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return false;
    bool written = write_all(fd, content) && (!durable || fsync(fd) == 0);
    if (close(fd) == 0 && written && renameat(folder, temporary, folder, name) == 0)
        return true;
    int error = errno;
    unlinkat(folder, temporary, 0);
    errno = error;
    return false;
}
