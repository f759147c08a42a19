#pragma once

// One function a command, each in a file of its name. It declares its arguments, calls parse(), and does its work.
// main.cpp lists them, and turns what they return into a message and an exit code.

#include "cli/command_line.h"

namespace lanefold {

Status run_command(CommandLine& line);
Status serve_command(CommandLine& line);
Status generate_command(CommandLine& line);
Status tokenize_command(CommandLine& line);
Status perplexity_command(CommandLine& line);
Status bench_command(CommandLine& line);
Status verify_command(CommandLine& line);
Status devices_command(CommandLine& line);
Status inspect_command(CommandLine& line);
Status kernels_command(CommandLine& line);
Status families_command(CommandLine& line);

Status pull_command(CommandLine& line);
Status list_command(CommandLine& line);
Status rm_command(CommandLine& line);

}  // namespace lanefold
