#pragma once

#include "plan/backend.h"

namespace lanefold {

const BackendTable& cpu_backend();

}  // namespace lanefold
