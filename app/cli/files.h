/* Files on their way in (--file) and out (--out), and the file of a session (--session). */
#pragma once

#include "common/options.h"
#include "common/support.h"

/* Adds a file, or a folder's files, under its last name; "NAME=PATH" gives it another. After a problem,
 * errno is EFBIG if a limit was the cause. */
bool files_add(struct file_list *list, const char *argument);
bool files_add_all(struct file_list *list, const struct words *arguments);

/* Makes the folder if need be. Returns its descriptor, or -1 after a problem. */
int files_open_folder(const char *path);

/* Writes a guest's file below `folder`, following no link. */
bool files_write(int folder, const isolet_file *file);

/* A session that lives in a file between commands. Zero it first. */
struct session_file {
    const char *name;
    char *path; /* without links; NULL unless the file is locked */
    int fd;
    isolet_session *session;
    bool allows_divergence; /* set it before opening */
};

/* The row of a command's options that sets that, at `place`. */
#define ALLOW_DIVERGENCE_OPTION(place)                                                                       \
    {"--allow-divergence", NULL, option_switch, (place), "Open a session that has changed under this image"}

/* Loads the session, or starts one if the file is missing or empty, or `name` is NULL. Another command that
 * opens the file waits until it is closed. These return an exit code, having reported any failure. */
int session_file_open(struct session_file *file, const char *name, const struct settings *settings);

/* Replaces the file in one step, if there is one. */
int session_file_save(struct session_file *file);

void session_file_close(struct session_file *file);
