#pragma once

#include <functional>
#include <vector>

#include "backends/cases.h"
#include "plan/binding.h"

namespace lanefold {

/// The ports that a binding runs a batch through, in order.
std::vector<const Port*> ports_for(const Binding& binding, const Batch& batch);

/// `fresh` says, for each step, whether the binding runs it through a port that no earlier binding ran it through.
using BindingVisitor = std::function<void(const Binding& binding, const std::vector<bool>& fresh)>;

/// Visits bindings of a case until each step has met every port that accepts it, by disabling a port that was bound and
/// binding again, down to the expansion. A refusal that the case does not allow fails the test.
void walk_bindings(const Target& target, const Case& c, const BindingVisitor& visit);

/// Compares each of those bindings with the reference.
void check_case(const Target& target, const Case& c);

}  // namespace lanefold
