#include "checkpoint/tensor.h"

namespace lanefold {

std::string shown(const std::vector<uint64_t>& shape) {
  std::string sizes;
  for (const uint64_t size : shape) sizes += formatted("{}{}", sizes.empty() ? "" : ", ", size);
  return "[" + sizes + "]";
}

Failure refuse_format(std::string_view tensor, std::string_view format, std::string_view remedy) {
  return fail(ErrorKind::unsupported, "{:.200} is stored as {:.80}, which no back end runs (cpu, cuda or rocm); {}",
              tensor, format, remedy);
}

}  // namespace lanefold
