#pragma once

// The kernels' entry points. Each exists once for every instruction set, in the namespace that Highway gives it.

#include <hwy/highway.h>

#include "backends/cpu/panels.h"
#include "backends/cpu/product.h"

#define LANEFOLD_DECLARE_KERNELS(target, instruction_set)        \
  namespace lanefold::instruction_set {                          \
  void launch(const Embed& op, const CpuCall& call);             \
  void launch(const SelectRows& op, const CpuCall& call);        \
  void launch(const Slice& op, const CpuCall& call);             \
  void launch(const Add& op, const CpuCall& call);               \
  void launch(const Activate& op, const CpuCall& call);          \
  void launch(const SoftCap& op, const CpuCall& call);           \
  void launch(const RmsNorm& op, const CpuCall& call);           \
  void launch(const LayerNorm& op, const CpuCall& call);         \
  void launch(const FusedAddRmsNorm& op, const CpuCall& call);   \
  void launch(const QuantizeRows& op, const CpuCall& call);      \
  void launch(const Scale& op, const CpuCall& call);             \
  void launch(const GroupNorm& op, const CpuCall& call);         \
  void launch(const PlainProduct& op, const CpuCall& call);      \
  void launch(const CodeProduct& op, const CpuCall& call);       \
  void launch(const Combination& op, const CpuCall& call);       \
  void launch(const CausalConv& op, const CpuCall& call);        \
  void launch(const SsmScan& op, const CpuCall& call);           \
  void launch(const SsmUpdate& op, const CpuCall& call);         \
  void launch(const GatedDeltaRule& op, const CpuCall& call);    \
  void launch(const Rotate& op, const CpuCall& call);            \
  void launch(const KvAppend& op, const CpuCall& call);          \
  void launch(const FusedRopeQkAppend& op, const CpuCall& call); \
  void launch(const PagedAttention& op, const CpuCall& call);    \
  void launch(const AttentionPartial& op, const CpuCall& call);  \
  void launch(const MergeStates& op, const CpuCall& call);       \
  void launch(const AdjustLogits& op, const CpuCall& call);      \
  void launch(const AddGumbelNoise& op, const CpuCall& call);    \
  void launch(const Argmax& op, const CpuCall& call);            \
  void launch(const SortFilter& op, const CpuCall& call);        \
  void launch(const GumbelMaxSample& op, const CpuCall& call);   \
  void launch(const RejectionSample& op, const CpuCall& call);   \
  void launch(const TokenLogprob& op, const CpuCall& call);      \
  void balance_panel(const PanelShape& shape, std::byte* panel); \
  }
HWY_VISIT_TARGETS(LANEFOLD_DECLARE_KERNELS)
#undef LANEFOLD_DECLARE_KERNELS
