/* What a program displayed, for someone at a terminal. */
#pragma once

#include "common/support.h"

/* Prints the text of each bundle. */
void displays_print(const isolet_result *result);

/* Prints a value that is a text, in the same way. */
void displays_print_text(isolet_bytes json);

/* Writes each bundle's richest form other than text into `folder`. Returns false, having complained. */
bool displays_write(int folder, const isolet_result *result);
