/* Provides os.h with the calls of POSIX alone. There is no scan for written pages, so isolates are restored
 * as `cow`, and there are no worker processes. */
#include "os/os.h"

#include "base/base.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

/* ---- Memory ---- */

size_t os_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

uint8_t *os_reserve(size_t size)
{
    uint8_t *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

static bool map_over(uint8_t *start, size_t size, int descriptor, off_t offset)
{
    int flags = MAP_PRIVATE | MAP_FIXED | (descriptor < 0 ? MAP_ANON : 0);
    return size == 0 || mmap(start, size, PROT_READ | PROT_WRITE, flags, descriptor, offset) != MAP_FAILED;
}

bool os_map_file(uint8_t *base, const struct os_view *view)
{
    return map_over(base + view->start, view->size, view->descriptor, view->offset);
}

/* POSIX has no advice that is sure to drop what was written, but a new mapping replaces the old one whole. */
bool os_discard_pages(uint8_t *start, size_t size)
{
    return map_over(start, size, -1, 0);
}

static size_t clamp(size_t value, size_t least, size_t most)
{
    return value < least ? least : size_min(value, most);
}

bool os_discard_around_file(uint8_t *base, const struct os_view *view, size_t start, size_t size)
{
    size_t end = start + size;
    size_t first = clamp(view->start, start, end);
    size_t last = clamp(view->start + view->size, start, end);
    return os_discard_pages(base + start, first - start) &&
           map_over(base + first, last - first, view->descriptor,
                    view->offset + (off_t)(first - view->start)) &&
           os_discard_pages(base + last, end - last);
}

/* It is a temporary file, which only this process can reach. */
int os_memory_file(size_t size, const void *content)
{
    FILE *stream = tmpfile();
    if (!stream)
        return -1;
    bool is_made = content ? fwrite(content, 1, size, stream) == size && fflush(stream) == 0
                           : ftruncate(fileno(stream), (off_t)size) == 0;
    int file = is_made ? fcntl(fileno(stream), F_DUPFD_CLOEXEC, 0) : -1;
    (void)fclose(stream);
    return file;
}

void os_descriptor_path(int descriptor, char path[PATH_MAX])
{
    (void)snprintf(path, PATH_MAX, "/dev/fd/%d", descriptor);
}

/* ---- The scan for written pages, which is always refused ---- */

void os_scan_prepare(void)
{
}

bool os_scan_written(const uint8_t *base, size_t size, os_scan_visit visit, void *context)
{
    (void)base, (void)size, (void)visit, (void)context;
    return false;
}

bool os_scan_works(void)
{
    return false;
}

bool os_scan_was_refused(void)
{
    return true;
}

void os_scan_try(void)
{
}

bool os_stop_reading_around(const uint8_t *base, size_t size)
{
    (void)base, (void)size;
    return false;
}

/* ---- Threads, signals and processes ----
 * A signal handler can wake no thread without a descriptor, so a sleeper looks every millisecond instead. */

void os_shared_wake(atomic_uint *word)
{
    (void)word;
}

void os_shared_sleep(atomic_uint *word, unsigned expected, int64_t timeout)
{
    int64_t end = time_now() + timeout;
    for (int64_t left = timeout; left > 0 && *word == expected; left = end - time_now())
        if (nanosleep(&(struct timespec){.tv_nsec = (long)size_min((uint64_t)left, MILLISECOND)}, NULL) != 0)
            return;
}

void os_latch_raise(atomic_uint *latch)
{
    *latch = 1;
}

void os_latch_sleep(atomic_uint *latch, int64_t timeout)
{
    os_shared_sleep(latch, 0, timeout);
}

bool os_has_workers(void)
{
    return false;
}

bool os_serve_host(int lifeline)
{
    (void)lifeline;
    return false;
}

bool os_signal_was_sent(const siginfo_t *info)
{
    return info->si_code <= 0 || info->si_code == SI_USER || info->si_code == SI_QUEUE;
}

bool os_signal_was_raised(const siginfo_t *info)
{
    return os_signal_was_sent(info) && info->si_pid == getpid();
}

/* It finds those that are open now, among the first 65,536. */
bool os_spawn_close_from(posix_spawn_file_actions_t *actions, int first)
{
    int end = (int)size_min((uint64_t)sysconf(_SC_OPEN_MAX), 1 << 16);
    for (int descriptor = first; descriptor < end; descriptor++)
        if (fcntl(descriptor, F_GETFD) == 0 && posix_spawn_file_actions_addclose(actions, descriptor) != 0)
            return false;
    return true;
}

bool os_random(void *out, size_t size)
{
    enum { MOST = 256 };
    for (size_t filled = 0; filled < size; filled += MOST)
        if (getentropy((char *)out + filled, size_min(size - filled, MOST)) != 0)
            return false;
    return true;
}

bool os_own_folder(char folder[PATH_MAX])
{
    static const char anchor;
    Dl_info info;
    if (!dladdr(&anchor, &info) || !strchr(info.dli_fname, '/') || !realpath(info.dli_fname, folder))
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

/* ---- Cores ---- */

int os_current_core(void)
{
    return 0;
}

size_t os_cores(void)
{
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    return cores > 0 ? (size_t)cores : 1;
}
