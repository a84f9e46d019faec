/* What the C library of macOS lacks, of POSIX and of the commonest extensions. */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#ifdef __APPLE__
#define O_PATH O_SEARCH
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec

static inline char *secure_getenv(const char *name)
{
    return issetugid() ? NULL : getenv(name);
}

static inline void *mempcpy(void *to, const void *from, size_t size)
{
    return (char *)memcpy(to, from, size) + size;
}

static inline void *memrchr(const void *bytes, int wanted, size_t size)
{
    while (size--)
        if (((const unsigned char *)bytes)[size] == (unsigned char)wanted)
            return (char *)bytes + size;
    return NULL;
}

/* As in <search.h>, which would also take the name `struct entry`. */
void *tdelete(const void *key, void **root, int (*compare)(const void *, const void *));

static inline int compare_as_equal(const void *left, const void *right)
{
    (void)left, (void)right;
    return 0;
}

static inline void tdestroy(void *root, void (*free_key)(void *))
{
    while (root) {
        void *key = *(void **)root;
        tdelete(key, &root, compare_as_equal);
        free_key(key);
    }
}

/* Another thread's child may inherit a descriptor before it is marked. */
static inline int pipe2(int ends[2], int flags)
{
    int failed = pipe(ends);
    for (int i = 0; !failed && (flags & O_CLOEXEC) && i < 2; i++)
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    return failed;
}

#define SOCK_CLOEXEC 0
#define READ_ONLY_SECTION "__TEXT,__const"
#else
#define READ_ONLY_SECTION ".rodata"
#endif

/* For a socket that was made with SOCK_CLOEXEC. Returns it. */
static inline int os_close_on_exec(int descriptor)
{
    if (!SOCK_CLOEXEC && descriptor >= 0)
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    return descriptor;
}
