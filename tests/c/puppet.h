/* A small guest that follows a script.h script, whether or not that keeps to docs/guest-abi.md.
 *
 * call, start, take, drop, seed, hint   the imports of `spine`
 * wait DEADLINE BLOCK SHIFT             likewise, with the deadline shifted left
 * write DESCRIPTOR AT SIZE, open AT SIZE HOW, clock ID AT, random AT SIZE, exit CODE
 * store AT WORD, load AT, grow PAGES, scatter AT STRIDE COUNT, spin, recurse, trap
 * reply AT SIZE                         ends the turn; otherwise its value is "done"
 *
 * Its `alloc` returns the word at address 0. The memory from 0x1000 to 0xffff and from 0x40000 on is unused.
 */
#ifndef ISOLET_TESTS_PUPPET_H
#define ISOLET_TESTS_PUPPET_H

#include "runs.h"

enum { PUPPET_MEMORY = 16 << 20 };

/* Makes the image, with `to` in the place of the first `from` in puppet.wat. Its path is puppet_path. */
isolet_status puppet_make(const char *from, const char *to);

/* A file in a folder that lasts as long as the process, and serves as its cache too. */
const char *puppet_path(void);

/* Of the image that was made last. */
isolet_engine *puppet_engine(isolet_restore restore, bool verify);

/* Options with the test tools and the script as their source, which is lent until the next call. */
isolet_run_options puppet_options(isolet_bytes script);

/* Runs a script to its end. */
isolet_run *puppet_run(isolet_engine *engine, const char *script);

/* `expected` is each step's result and a space. */
void assert_steps(const isolet_run *run, const char *expected);

/* Checks that a run gets the image, and can call a tool. */
void assert_puppet_works(isolet_engine *engine);

#endif
