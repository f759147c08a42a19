#pragma once

#include "checkpoint/packing.h"

namespace lanefold {

/// The tensors of one quantised linear or table, whose `weight` is a matrix. In a bank of experts every tensor has
/// one more dimension in front, which its users do not see: they get the rows of each expert in turn.
class Module {
 public:
  /// Those that have a tensor called `member`.
  static std::vector<Module> all_with(std::string_view member, Tensors& tensors);

  const std::string& path() const { return path_; }
  std::string weight_name() const { return path_ + ".weight"; }
  /// As it is stored.
  Tensor weight() const { return as_matrix(*weight_); }
  bool is_bank() const { return weight_->shape.size() == 3; }
  /// Of one expert, in a bank.
  uint64_t rows() const { return weight_->shape[is_bank() ? 1 : 0]; }
  uint64_t stored_columns() const { return weight_->shape.back(); }
  bool has(std::string_view member) const { return tensors_->contains(formatted("{}.{}", path_, member)); }

  static constexpr std::string_view kAnyFloat = "F32, F16 or BF16";

  Status expect_weight(std::string_view type, std::string_view format) const;
  /// Takes a tensor out of the checkpoint. An empty `shape` stands for any that holds one number.
  Result<Tensor> take(std::string_view member, std::string_view type, const std::vector<uint64_t>& shape,
                      std::string_view format) const;
  /// Makes `weight` a quantised matrix.
  Tensor& become(uint64_t rows, uint64_t columns, Format format, std::shared_ptr<const Codec> codec) const;

 private:
  Module(std::string path, Tensors& tensors, Tensor& weight)
      : path_(std::move(path)), tensors_(&tensors), weight_(&weight) {}

  std::vector<uint64_t> for_each_expert(std::vector<uint64_t> shape) const;

  std::string path_;
  Tensors* tensors_;
  Tensor* weight_;
};

}  // namespace lanefold
