#pragma once

#include <span>

#include "plan/port.h"

namespace lanefold {

/// The layout of panels.h. It packs with the team of an open CPU back end.
extern const Layout kPanelLayout;
extern const Layout kCodePanelLayout;

std::span<const Port> cpu_ports();

}  // namespace lanefold
