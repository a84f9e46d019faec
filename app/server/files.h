/* The actions on a session's files. */
#pragma once

#include "server/work.h"

/* These two reply in JSON. */
work_action action_list_files;
work_action action_read_file;

/* These are for the work's `path`, and take or give plain bytes. */
work_action action_download;
work_action action_upload;
work_action action_delete_file;
