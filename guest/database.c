/* SQLite's files. Its own stand-in for the locks that WASI lacks is a folder, which shuts out even readers
 * and outlasts a run. All connections are in this one memory, so the locks are kept here. */
#include "guest.h"

#include <sqlite3.h>
#include <unistd.h>

enum { FORMAT_OFFSET = 18, ROLLBACK_FORMAT = 1, WAL_FORMAT = 2 };

/* Follows SQLite's own record of a database file. */
struct database {
    struct database *next;
    const char *path;
    int lock;
};

static sqlite3_vfs *plain;
static const sqlite3_io_methods *plain_methods;
static struct database *databases;

static struct database *database_of(sqlite3_file *file)
{
    return (struct database *)((char *)file + plain->szOsFile);
}

static int highest_other_lock(const struct database *self)
{
    int lock = SQLITE_LOCK_NONE;
    for (const struct database *other = databases; other; other = other->next)
        if (other != self && strcmp(other->path, self->path) == 0)
            lock = Py_MAX(lock, other->lock);
    return lock;
}

static int lock_file(sqlite3_file *file, int lock)
{
    static const int tolerated[] = {[SQLITE_LOCK_SHARED] = SQLITE_LOCK_RESERVED,
                                    [SQLITE_LOCK_RESERVED] = SQLITE_LOCK_SHARED,
                                    [SQLITE_LOCK_EXCLUSIVE] = SQLITE_LOCK_NONE};
    struct database *self = database_of(file);
    if (lock <= self->lock)
        return SQLITE_OK;
    if (highest_other_lock(self) > tolerated[lock])
        return SQLITE_BUSY;
    self->lock = lock;
    return SQLITE_OK;
}

static int unlock_file(sqlite3_file *file, int lock)
{
    struct database *self = database_of(file);
    self->lock = Py_MIN(self->lock, lock);
    return SQLITE_OK;
}

static int is_reserved(sqlite3_file *file, int *out)
{
    const struct database *self = database_of(file);
    *out = Py_MAX(self->lock, highest_other_lock(self)) >= SQLITE_LOCK_RESERVED;
    return SQLITE_OK;
}

/* This build has no write-ahead log and would call such a file "not a database". Without a log beside it, it
 * differs from any other in two bytes only. */
static int read_file(sqlite3_file *file, void *out, int size, sqlite3_int64 offset)
{
    int status = plain_methods->xRead(file, out, size, offset);
    unsigned char *header = out;
    if (offset == 0 && size >= FORMAT_OFFSET + 2 && header[FORMAT_OFFSET] == WAL_FORMAT) {
        char *log = sqlite3_mprintf("%s-wal", database_of(file)->path);
        if (log && access(log, F_OK) != 0)
            memset(header + FORMAT_OFFSET, ROLLBACK_FORMAT, 2);
        sqlite3_free(log);
    }
    return status;
}

static int close_file(sqlite3_file *file)
{
    struct database **link = &databases;
    while (*link != database_of(file))
        link = &(*link)->next;
    *link = (*link)->next;
    return plain_methods->xClose(file);
}

static int open_file(sqlite3_vfs *Py_UNUSED(vfs), const char *path, sqlite3_file *file, int flags,
                     int *granted)
{
    static sqlite3_io_methods methods;
    int status = plain->xOpen(plain, path, file, flags, granted);
    if (status != SQLITE_OK || !path || !(flags & SQLITE_OPEN_MAIN_DB))
        return status;
    plain_methods = file->pMethods;
    methods = *plain_methods;
    methods.xLock = lock_file;
    methods.xUnlock = unlock_file;
    methods.xCheckReservedLock = is_reserved;
    methods.xRead = read_file;
    methods.xClose = close_file;
    file->pMethods = &methods;
    *database_of(file) = (struct database){.next = databases, .path = path};
    databases = database_of(file);
    return SQLITE_OK;
}

int database_init(void)
{
    static sqlite3_vfs vfs;
    plain = sqlite3_vfs_find("unix-none");
    if (!plain)
        return discard(PyErr_Format(PyExc_ImportError, "SQLite did not start"));
    vfs = *plain;
    vfs.zName = "isolet";
    vfs.szOsFile += sizeof(struct database);
    vfs.xOpen = open_file;
    sqlite3_vfs_register(&vfs, true);
    return 0;
}
