#include "text/template/fault.h"

namespace lanefold::jinja {

void throw_fault(ErrorKind kind, const std::string& message) { throw Fault(kind, message); }

void lack(std::string_view feature) {
  throw_fault(ErrorKind::unsupported, formatted("{:.200} is not supported", feature));
}

}  // namespace lanefold::jinja
