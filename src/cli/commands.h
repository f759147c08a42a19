#pragma once

// One function a command, each in a file of its name. It declares its arguments, calls parse(), and does its work.
// main.cpp lists them, and turns what they return into a message and an exit code.

#include "cli/command_line.h"

namespace lanefold {

Status tokenize_command(CommandLine& line);

}  // namespace lanefold
