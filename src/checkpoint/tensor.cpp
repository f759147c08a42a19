#include "checkpoint/tensor.h"

#include "base/sizes.h"

namespace lanefold {

std::string shown(const std::vector<uint64_t>& shape) {
  std::string sizes;
  for (const uint64_t size : shape) sizes += formatted("{}{}", sizes.empty() ? "" : ", ", size);
  return "[" + sizes + "]";
}

Status merge_shard(Tensors tensors, std::string_view shard, Tensors& all) {
  all.merge(tensors);  // leaves behind those that are there already
  if (tensors.empty()) return {};
  return fail(ErrorKind::bad_input, "{} holds {:.200}, which another shard holds too; download the model again", shard,
              tensors.begin()->first);
}

Failure refuse_length(std::string_view file, uint64_t actual, uint64_t promised) {
  const bool cut = actual < promised;
  return fail(ErrorKind::bad_input, "{} is {} bytes {} the {} that its header promises; download it again", file,
              with_commas(cut ? promised - actual : actual - promised), cut ? "short of" : "longer than",
              with_commas(promised));
}

Failure refuse_format(std::string_view tensor, std::string_view format, std::string_view remedy) {
  return fail(ErrorKind::unsupported, "{:.200} is stored as {:.80}, which no back end runs (cpu, cuda or rocm); {}",
              tensor, format, remedy);
}

}  // namespace lanefold
