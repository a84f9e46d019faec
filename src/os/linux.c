/* Provides os.h on Linux. */
#include "os/os.h"

#include "base/base.h"
#include "os/linux.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- Memory ---- */

size_t os_page_size(void)
{
    return (size_t)getpagesize();
}

uint8_t *os_reserve(size_t size)
{
    uint8_t *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, size, MADV_NOHUGEPAGE);
    return start;
}

bool os_map_file(uint8_t *base, const struct os_view *view)
{
    int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    return view->size == 0 || mmap(base + view->start, view->size, PROT_READ | PROT_WRITE, flags,
                                   view->descriptor, view->offset) != MAP_FAILED;
}

/* The kernel would round a part of a page up, and so drop what is beyond the range. */
bool os_discard_pages(uint8_t *start, size_t size)
{
    return ((uintptr_t)start | size) % os_page_size() == 0 && madvise(start, size, MADV_DONTNEED) == 0;
}

bool os_discard_around_file(uint8_t *base, const struct os_view *view, size_t start, size_t size)
{
    (void)view;
    return os_discard_pages(base + start, size);
}

int os_memory_file(size_t size, const void *content)
{
    struct rlimit most;
    if (getrlimit(RLIMIT_FSIZE, &most) == 0 && most.rlim_cur < size) { /* trying would raise SIGXFSZ */
        errno = EFBIG;
        return -1;
    }
    int file = memfd_create("isolet", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL | (content ? F_SEAL_WRITE : 0);
    if (file < 0 ||
        ((content ? write(file, content, size) == (ssize_t)size : ftruncate(file, (off_t)size) == 0) &&
         fcntl(file, F_ADD_SEALS, seals) == 0))
        return file;
    close(file);
    return -1;
}

void os_descriptor_path(int descriptor, char path[PATH_MAX])
{
    (void)snprintf(path, PATH_MAX, "/proc/self/fd/%d", descriptor);
}

/* ---- The scan for written pages ----
 * It is the PAGEMAP_SCAN request on /proc/self/pagemap. Writing to a private view of a file makes a copy of
 * the page, so the written pages are those that the kernel no longer counts as the file's. */

enum { REGIONS_PER_SCAN = 256 };

enum descriptor { PAGEMAP, FAULTS };

/* An inherited descriptor describes the parent's pages, so trusting it would let one run's memory reach the
 * next. Each is kept, plus one, in a page that the kernel wipes in every child, however that was made. */
static atomic_int *_Atomic own_descriptors;

static atomic_bool was_refused;

static atomic_int *make_wiped_page(void)
{
    void *page = mmap(NULL, os_page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    if (madvise(page, os_page_size(), MADV_WIPEONFORK) == 0)
        return page;
    munmap(page, os_page_size());
    return NULL;
}

static int open_faults(void)
{
    int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    struct uffdio_api request = {.api = UFFD_API, .features = FEATURE_WP_ASYNC};
    if (faults < 0 || ioctl(faults, UFFDIO_API, &request) == 0)
        return faults;
    close(faults);
    return -1;
}

/* Opens it once in each process. One that was inherited is left open: the child may have closed it and used
 * its number again. */
static int own_descriptor(enum descriptor which)
{
    if (!own_descriptors || !own_descriptors[which]) {
        lock_take(LOCK_OS);
        if (!own_descriptors)
            own_descriptors = make_wiped_page();
        if (own_descriptors && !own_descriptors[which])
            own_descriptors[which] =
                1 + (which == FAULTS ? open_faults() : open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
        lock_release(LOCK_OS);
    }
    return own_descriptors ? own_descriptors[which] - 1 : -1;
}

void os_scan_prepare(void)
{
    own_descriptor(PAGEMAP);
    own_descriptor(FAULTS);
}

/* The kernel reads no neighbours in a range that is registered with userfaultfd for write protection. We
 * only register it, and never protect a page. */
bool os_stop_reading_around(const uint8_t *base, size_t size)
{
    struct uffdio_register request = {.range = {(uintptr_t)base, size}, .mode = UFFDIO_REGISTER_MODE_WP};
    int faults = own_descriptor(FAULTS);
    return faults >= 0 && ioctl(faults, UFFDIO_REGISTER, &request) == 0;
}

bool os_scan_written(const uint8_t *base, size_t size, os_scan_visit visit, void *context)
{
    struct page_region regions[REGIONS_PER_SCAN];
    struct scan_request request = {
        .size = sizeof request,
        .start = (uintptr_t)base,
        .end = (uintptr_t)base + size,
        .regions = (uintptr_t)regions,
        .region_count = REGIONS_PER_SCAN,
        .inverted = IS_FILE,
        .required = IS_FILE,
        .any_of = IS_PRESENT | IS_SWAPPED,
        .returned = IS_ZERO,
    };
    for (int pagemap = own_descriptor(PAGEMAP); request.start < request.end;
         request.start = request.walk_end) {
        int count = ioctl(pagemap, SCAN, &request);
        bool is_refused = count < 0 || request.walk_end <= request.start;
        if (was_refused != is_refused) /* a store at every scan would pass its line from core to core */
            was_refused = is_refused;
        if (is_refused)
            return false;
        for (const struct page_region *region = regions; region < regions + count; region++)
            if (!visit(context, region->start - (uintptr_t)base, region->end - region->start,
                       region->categories & IS_ZERO))
                return false;
    }
    return true;
}

static bool add_size(void *total, size_t offset, size_t size, bool zero)
{
    (void)offset;
    *(size_t *)total += zero ? 0 : size;
    return true;
}

bool os_scan_was_refused(void)
{
    return was_refused;
}

void os_scan_try(void)
{
    const uint8_t *any_page = (const uint8_t *)((uintptr_t)&was_refused / os_page_size() * os_page_size());
    os_scan_written(any_page, os_page_size(), add_size, &(size_t){0});
}

bool os_scan_works(void)
{
    uint8_t *page = mmap(NULL, os_page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    *(volatile uint8_t *)page = 1;
    size_t written = 0;
    bool works = os_scan_written(page, os_page_size(), add_size, &written) && written == os_page_size();
    munmap(page, os_page_size());
    return works;
}

/* ---- Threads, signals and processes ---- */

void os_latch_raise(atomic_uint *latch)
{
    int saved = errno;
    *latch = 1;
    syscall(SYS_futex, latch, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
    errno = saved;
}

void os_latch_sleep(atomic_uint *latch, int64_t timeout)
{
    struct timespec time = {timeout / SECOND, timeout % SECOND};
    syscall(SYS_futex, latch, FUTEX_WAIT_PRIVATE, 0, &time, NULL, 0);
}

void os_shared_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void os_shared_sleep(atomic_uint *word, unsigned expected, int64_t timeout)
{
    struct timespec time = {timeout / SECOND, timeout % SECOND};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &time, NULL, 0);
}

/* PR_SET_PDEATHSIG would go by the host's thread, which may end long before the host. */
bool os_serve_host(int lifeline)
{
    /* With glibc's own thresholds, large blocks would stay in its heaps after they are freed. */
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0) {
        (void)!write(score, "1000", 4);
        close(score);
    }
    return fcntl(lifeline, F_SETOWN, getpid()) == 0 && fcntl(lifeline, F_SETSIG, SIGKILL) == 0 &&
           fcntl(lifeline, F_SETFL, O_ASYNC) == 0 && poll(&(struct pollfd){.fd = lifeline}, 1, 0) == 0;
}

bool os_has_workers(void)
{
    return true;
}

bool os_signal_was_sent(const siginfo_t *info)
{
    return info->si_code <= 0;
}

bool os_signal_was_raised(const siginfo_t *info)
{
    return info->si_code == SI_TKILL && info->si_pid == getpid();
}

bool os_spawn_close_from(posix_spawn_file_actions_t *actions, int first)
{
    return posix_spawn_file_actions_addclosefrom_np(actions, first) == 0;
}

/* Only a signal makes getrandom stop short. */
bool os_random(void *out, size_t size)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t got = getrandom((char *)out + filled, size - filled, 0);
        if (got < 0 && errno != EINTR)
            return false;
        filled += got < 0 ? 0 : (size_t)got;
    }
    return true;
}

bool os_own_folder(char folder[PATH_MAX])
{
    static const char anchor;
    Dl_info info;
    struct link_map *map = NULL;
    bool shared = dladdr1(&anchor, &info, (void **)&map, RTLD_DL_LINKMAP) && *map->l_name;
    if (!realpath(shared ? map->l_name : "/proc/self/exe", folder))
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

/* ---- Cores ----
 * A container is often given a share of CPU time and not a set of cores, so affinity alone counts too many.
 * The file `cgroup` names the process's group in each hierarchy, and `mountinfo` says which folder shows it.
 */

enum version { V1, V2, VERSIONS };

static size_t fewer(size_t a, size_t b)
{
    return a < b ? a : b;
}

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The file's word at `index`, as a number. 0 for a missing file, and for "max". */
static long long number_in_file(const char *folder, const char *name, int index)
{
    char text[64];
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char *word = fgets(text, sizeof text, file);
    (void)fclose(file);
    for (; word && index; index--)
        strsep(&word, " ");
    return word ? strtoll(word, NULL, 10) : 0;
}

static size_t quota_of(const char *folder, enum version version)
{
    long long time = number_in_file(folder, version == V2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (time <= 0)
        return SIZE_MAX;
    long long period =
        version == V2 ? number_in_file(folder, "cpu.max", 1) : number_in_file(folder, "cpu.cfs_period_us", 0);
    return period > 0 ? (size_t)((time - 1) / period + 1) : SIZE_MAX;
}

/* A mount at `point` shows only the groups from `root` down. */
static size_t quota_in_mount(const char *point, const char *root, const char *group, enum version version)
{
    char folder[PATH_MAX];
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(group, root, hidden) != 0 || (group[hidden] && group[hidden] != '/') ||
        strstr(group + hidden, "/..") ||
        snprintf(folder, sizeof folder, "%s%s/", point, group + hidden) >= PATH_MAX)
        return SIZE_MAX;
    size_t cores = SIZE_MAX;
    for (char *slash = NULL; (slash = strrchr(folder + strlen(point), '/'));) {
        *slash = '\0';
        cores = fewer(cores, quota_of(folder, version));
    }
    return cores;
}

static bool lists_cpu(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

/* Each line is NUMBER:CONTROLLERS:GROUP, and that of version 2 has no controllers. */
static void read_groups(FILE *file, char *groups[VERSIONS])
{
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        enum version version = *controllers ? V1 : V2;
        if (!groups[version] && (version == V2 || lists_cpu(controllers)))
            groups[version] = strndup(rest, strcspn(rest, "\n"));
    }
    free(line);
}

/* The kernel writes a space or a backslash in a path as a backslash and three octal digits. */
static char *unescape_path(char *path)
{
    char *out = path;
    for (const char *in = path; *in; out++) {
        bool is_escape = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = (char)(is_escape ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        in += is_escape ? 4 : 1;
    }
    *out = '\0';
    return path;
}

/* A line is "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS". */
static size_t quota_in_line(char *line, char *const groups[VERSIONS])
{
    char *tail = strstr(line, " - cgroup");
    if (!tail)
        return SIZE_MAX;
    enum version version = tail[strlen(" - cgroup")] == '2' ? V2 : V1;
    tail[strcspn(tail, "\n")] = '\0';
    if (!groups[version] || (version == V1 && !lists_cpu(strrchr(tail, ' ') + 1)))
        return SIZE_MAX;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *point = strsep(&line, " ");
    return point ? quota_in_mount(unescape_path(point), unescape_path(root), groups[version], version)
                 : SIZE_MAX;
}

size_t os_cores_by_quota(const char *process)
{
    char *groups[VERSIONS] = {0};
    FILE *file = open_in(process, "cgroup");
    if (!file)
        return SIZE_MAX;
    read_groups(file, groups);
    (void)fclose(file);
    size_t cores = SIZE_MAX;
    char *line = NULL;
    file = open_in(process, "mountinfo");
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;)
        cores = fewer(cores, quota_in_line(line, groups));
    if (file)
        (void)fclose(file);
    free(line);
    free(groups[V1]);
    free(groups[V2]);
    return cores;
}

size_t os_cores(void)
{
    /* The kernel refuses a set that is too small for the machine, which has 8,192 cores at most. */
    cpu_set_t allowed[8];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return 1;
    return fewer((size_t)CPU_COUNT_S(sizeof allowed, allowed), os_cores_by_quota("/proc/self"));
}

int os_current_core(void)
{
    return sched_getcpu();
}
