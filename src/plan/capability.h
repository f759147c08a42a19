#pragma once

// What a back end makes of a quantised format. Nothing declares it: it follows from the ports that binding chooses.

#include <string>
#include <vector>

#include "plan/binding.h"

namespace lanefold {

struct Capability {
  enum class Kind { native, convert, unsupported };

  Kind kind = Kind::native;
  std::string result;  // of a conversion: "4-bit codes", "f16"
  std::string reason;  // for a conversion, with what it loses, or for a refusal

  /// "native", "converts to f16" or "unsupported"
  std::string verdict() const;
  bool operator==(const Capability&) const = default;
};

/// For matrices of a usual size, from one row to many. It opens no device.
Capability capability_of(const Target& target, const Format& format);

/// Some of a binding's matrices, which are stored alike and packed alike.
struct FormatUse {
  std::string format;
  Capability capability;
  int matrices = 0;
  std::string first_matrix;
};

/// The quantised ones, in the order in which the model first uses them.
std::vector<FormatUse> formats_in(const Binding& binding);

/// A line for each conversion.
std::vector<std::string> conversion_notes(const Binding& binding);

}  // namespace lanefold
