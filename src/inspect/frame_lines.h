/* SPDX-License-Identifier: GPL-2.0 */
/* Looks up one stack frame in the symbols and DWARF of its module. */
#ifndef DMG_INSPECT_FRAME_LINES_H
#define DMG_INSPECT_FRAME_LINES_H

#include <elfutils/libdwfl.h>

#include "alert/frame.h"
#include "base/json.h"

/*
 * Returns a new array with the function, file and line of the frame's call, from the innermost
 * inlined function out. NULL unless exactly one function fits the frame's name and size.
 */
json_object *frame_lines(Dwfl_Module *module, const struct frame *frame);

#endif
