#include "ops/op.h"

#include "ops/program.h"

namespace lanefold {
namespace {

template <class T>
concept Fused = requires(Program& program, const T& op) { expand(program, op, Bucket{}); };

template <class... Ops>
constexpr std::array<OpKind, sizeof...(Ops)> list_kinds(const std::variant<Ops...>* /*tag*/) {
  return {OpKind{Ops::kName, Fused<Ops>}...};
}

}  // namespace

std::span<const OpKind> op_kinds() {
  static constexpr auto kKinds = list_kinds(static_cast<const Op*>(nullptr));
  return kKinds;
}

Operands operands_of(const Op& op) {
  return std::visit([](const auto& arguments) { return arguments.operands(); }, op);
}

std::vector<Op> expansion_of(const Op& op, Program& program, Bucket bucket) {
  const size_t recorded = program.ops().size();
  std::visit(
      [&]<class T>(const T& arguments) {
        if constexpr (Fused<T>) expand(program, arguments, bucket);
      },
      Op(op));  // a copy, since `op` may lie in the list that is about to grow
  return program.take_ops_from(recorded);
}

}  // namespace lanefold
