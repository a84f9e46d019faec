/* A session that lives in a file between commands. */
#ifndef CLI_SESSION_FILE_H
#define CLI_SESSION_FILE_H

#include "common/settings.h"

/* Zero it first. */
struct session_file {
    const char *name;
    char *path; /* without links; NULL unless the file is locked */
    int fd;
    isolet_session *session;
};

/* Loads the session, or starts one if the file is missing or empty, or `name` is NULL. Another command that
 * opens the file waits until it is closed. These return an exit code, having reported any failure. */
int session_file_open(struct session_file *file, const char *name, const struct settings *settings);

/* Replaces the file in one step, if there is one. */
int session_file_save(struct session_file *file);

void session_file_close(struct session_file *file);

#endif
