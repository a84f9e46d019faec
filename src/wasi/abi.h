/* The constants and structures of WASI preview 1. Guest and host are both little-endian. */
#pragma once

#include <stdint.h>

enum {
    RIGHT_DATASYNC = 1 << 0,
    RIGHT_READ = 1 << 1,
    RIGHT_SEEK = 1 << 2,
    RIGHT_SET_FLAGS = 1 << 3,
    RIGHT_SYNC = 1 << 4,
    RIGHT_TELL = 1 << 5,
    RIGHT_WRITE = 1 << 6,
    RIGHT_ADVISE = 1 << 7,
    RIGHT_ALLOCATE = 1 << 8,
    RIGHT_PATH_CREATE_FOLDER = 1 << 9,
    RIGHT_PATH_CREATE_FILE = 1 << 10,
    RIGHT_PATH_LINK_SOURCE = 1 << 11,
    RIGHT_PATH_LINK_TARGET = 1 << 12,
    RIGHT_PATH_OPEN = 1 << 13,
    RIGHT_READDIR = 1 << 14,
    RIGHT_PATH_READLINK = 1 << 15,
    RIGHT_PATH_RENAME_SOURCE = 1 << 16,
    RIGHT_PATH_RENAME_TARGET = 1 << 17,
    RIGHT_PATH_STAT = 1 << 18,
    RIGHT_PATH_SET_SIZE = 1 << 19,
    RIGHT_PATH_SET_TIMES = 1 << 20,
    RIGHT_STAT = 1 << 21,
    RIGHT_SET_SIZE = 1 << 22,
    RIGHT_SET_TIMES = 1 << 23,
    RIGHT_PATH_SYMLINK = 1 << 24,
    RIGHT_PATH_REMOVE_FOLDER = 1 << 25,
    RIGHT_PATH_UNLINK = 1 << 26,
    RIGHT_POLL = 1 << 27,

    /* The rights that apply to each type of file. Those of sockets apply to none. */
    RIGHTS_ALL = (1 << 28) - 1,
    RIGHTS_COMMON = RIGHT_DATASYNC | RIGHT_SYNC | RIGHT_SET_FLAGS | RIGHT_STAT | RIGHT_SET_TIMES,
    RIGHTS_STREAM = RIGHTS_COMMON | RIGHT_READ | RIGHT_WRITE | RIGHT_POLL,
    RIGHTS_FILE = RIGHTS_STREAM | RIGHT_SEEK | RIGHT_TELL | RIGHT_ADVISE | RIGHT_ALLOCATE | RIGHT_SET_SIZE,
    RIGHTS_FOLDER = RIGHTS_COMMON | (RIGHTS_ALL & ~RIGHTS_FILE),
};

enum { FDFLAG_APPEND = 1 << 0, FDFLAG_NONBLOCK = 1 << 2, FDFLAGS_ALL = (1 << 5) - 1 };
enum {
    OPEN_CREATE = 1 << 0,
    OPEN_FOLDER = 1 << 1,
    OPEN_EXCLUSIVE = 1 << 2,
    OPEN_TRUNCATE = 1 << 3,
    OPEN_ALL = 15
};
enum { LOOKUP_FOLLOW = 1 << 0 };
enum {
    SET_ACCESSED = 1 << 0,
    SET_ACCESSED_NOW = 1 << 1,
    SET_MODIFIED = 1 << 2,
    SET_MODIFIED_NOW = 1 << 3,
    SET_ALL = 15
};
enum { WHENCE_SET, WHENCE_CURRENT, WHENCE_END };
enum { ADVICE_LAST = 5 };
enum { CLOCK_ID_REAL, CLOCK_ID_MONOTONIC, CLOCK_ID_PROCESS, CLOCK_ID_THREAD };
enum { EVENT_CLOCK, EVENT_READ, EVENT_WRITE };
enum { EVENT_HANGUP = 1 << 0 };
enum { SUBSCRIPTION_ABSOLUTE = 1 << 0 };

/* None has padding, which could carry the host's bytes to a guest. A narrow member that is widened over the
 * padding after it is only ever written. */
struct abi_iovec {
    uint32_t pointer, size;
};

struct abi_fdstat {
    uint16_t type, flags;
    uint32_t unused;
    uint64_t rights, inheriting;
};

struct abi_filestat {
    uint64_t device, number, type, links, size, accessed, modified, changed;
};

struct abi_dirent {
    uint64_t next, number;
    uint32_t name_size, type;
};

struct abi_prestat {
    uint32_t type, name_size;
};

struct abi_subscription {
    uint64_t userdata;
    uint8_t type, unused[7];
    uint32_t id, unused_too; /* a clock or a descriptor */
    uint64_t timeout, precision;
    uint16_t flags, unused_last[3];
};

struct abi_event {
    uint64_t userdata;
    uint16_t error, type;
    uint32_t unused;
    uint64_t available, flags;
};

_Static_assert(sizeof(struct abi_fdstat) == 24 && sizeof(struct abi_filestat) == 64 &&
                   sizeof(struct abi_dirent) == 24 && sizeof(struct abi_subscription) == 48 &&
                   sizeof(struct abi_event) == 32,
               "the sizes that WASI gives");
