/* os/process.h for Linux with glibc. */
#include "os/process.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* ---- Memory ---- */

#define STATM "/proc/self/statm"

static int statm;

/* With huge pages, the number of page faults would say nothing of size. With glibc's own thresholds, large
 * blocks would stay in its heaps after they are freed. */
const char *process_watch_memory(void)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    statm = open(STATM, O_RDONLY | O_CLOEXEC);
    return statm >= 0 ? NULL : STATM;
}

uint64_t process_private_memory(int process)
{
    char text[128] = "";
    char *at = text;
    uint64_t pages[3]; /* mapped, resident, and resident but shared */
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/statm", process);
    int file = process ? open(path, O_RDONLY | O_CLOEXEC) : statm;
    (void)!pread(file, text, sizeof text - 1, 0);
    if (process && file >= 0)
        close(file);
    for (size_t i = 0; i < sizeof pages / sizeof *pages; i++)
        pages[i] = strtoull(at, &at, 10);
    return (pages[1] - pages[2]) * (uint64_t)getpagesize();
}

uint64_t process_thread_touched(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_minflt * (uint64_t)getpagesize();
}

void process_trim_heap(void)
{
    malloc_trim(0);
}

uint64_t process_machine_memory(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
}

/* ---- Descriptors ---- */

int process_open_folder(int parent, const char *name, bool follows_link)
{
    return openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC | (follows_link ? 0 : O_NOFOLLOW));
}

bool doorbell_open(struct doorbell *bell)
{
    bell->heard = bell->rung = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return bell->heard >= 0;
}

void doorbell_ring(const struct doorbell *bell)
{
    eventfd_write(bell->rung, 1);
}

void doorbell_quiet(const struct doorbell *bell)
{
    eventfd_t rings;
    eventfd_read(bell->heard, &rings);
}

void doorbell_close(const struct doorbell *bell)
{
    close(bell->heard);
}

/* ---- Older glibc ---- */

/* A static libevent refers to these two, which came with glibc 2.36. With them here, the wheel that is built
 * on such a system runs on glibc 2.34 too: Ubuntu 22.04, RHEL 9 and Amazon Linux 2023. */

enum { ENTROPY_MAX = 256 };

void arc4random_buf(void *buffer, size_t size)
{
    for (size_t done = 0; done < size; done += ENTROPY_MAX) {
        if (getentropy((char *)buffer + done, size - done < ENTROPY_MAX ? size - done : ENTROPY_MAX) != 0)
            abort();
    }
}

uint32_t arc4random(void)
{
    uint32_t value;
    arc4random_buf(&value, sizeof value);
    return value;
}
