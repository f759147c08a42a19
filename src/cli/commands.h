#pragma once

// One function a command, each in a file of its name. It declares its arguments, calls parse(), and does its work.
// main.cpp lists them, and turns what they return into a message and an exit code.

#include "cli/command_line.h"

namespace lanefold {

Status tokenize_command(CommandLine& line);

Status pull_command(CommandLine& line);
Status list_command(CommandLine& line);
Status rm_command(CommandLine& line);

}  // namespace lanefold
